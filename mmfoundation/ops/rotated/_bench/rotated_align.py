"""Sampling at rotated boxes in a 1024 x 1024 aerial image, as in Oriented R-CNN, ReDet and R3Det."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]

_IMAGE, _CHANNELS, _BINS, _SAMPLES, _ORIENTATIONS = 1024, 256, 7, 2, 8


def _sample(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Square maps, at (N, rows, columns) pixel positions inside them."""
    grid = torch.stack([x, y], 3) * (2 / (maps.size(3) - 1)) - 1
    return functional.grid_sample(maps, grid, align_corners=True)


def _pool_with_grid_sample(rois: Tensor, maps: Tensor) -> Tensor:
    x, y, width, height = (rois[:, 1:5] / 4).T[..., None, None]
    cos, sin = rois[:, 5, None, None].cos(), rois[:, 5, None, None].sin()
    side = _BINS * _SAMPLES
    steps = (torch.arange(side, device=maps.device) + 0.5) / side - 0.5
    u, v = steps * width, steps[:, None] * height
    xs, ys = x + u * cos - v * sin, y + u * sin + v * cos
    samples = _sample(maps, xs.view(1, -1, side), ys.view(1, -1, side))
    return (
        functional.avg_pool2d(samples, _SAMPLES)
        .view(_CHANNELS, -1, _BINS, _BINS)
        .transpose(0, 1)
        .contiguous()
    )


def _turn_with_matmul(rois: Tensor, pooled: Tensor) -> Tensor:
    steps = rois[:, 5, None, None] * (_ORIENTATIONS / math.tau)
    own = torch.arange(_ORIENTATIONS, device=pooled.device)
    apart = (own - own[:, None] + steps.floor()) % _ORIENTATIONS
    mix = (apart == 0) * (1 - steps % 1) + (apart == 1) * (steps % 1)
    return (mix[:, None] @ pooled.view(len(rois), -1, _ORIENTATIONS, _BINS**2)).view_as(pooled)


def _pool(train: bool, invariant: bool = False, count: int = 1000) -> Workload:
    maps = torch.randn(1, _CHANNELS, _IMAGE // 4, _IMAGE // 4)
    centres, sides = 100 + (_IMAGE - 200) * torch.rand(count, 2), 12 * 10 ** torch.rand(count, 2)
    rois = torch.cat([torch.zeros(count, 1), centres, sides, math.pi * (torch.rand(count, 1) - 0.5)], 1)

    def ours(x: Tensor) -> Tensor:
        if invariant:
            return ops.riroi_align_rotated(x, rois, _BINS, 0.25, _SAMPLES, _ORIENTATIONS, clockwise=True)
        return ops.roi_align_rotated(x, rois, _BINS, 0.25, _SAMPLES, aligned=False, clockwise=True)

    def peer(x: Tensor) -> Tensor:
        pooled = _pool_with_grid_sample(rois, x)
        return _turn_with_matmul(rois, pooled) if invariant else pooled

    return Workload(
        timed_call(ours, maps, train=train),
        {"grid_sample": timed_call(peer, maps, train=train)},
        traffic=(1 + train) * (size_in_bytes(maps) + count * _CHANNELS * _BINS**2 * 4),
    )


def _refine(train: bool) -> Workload:
    side = _IMAGE // 8
    maps = torch.randn(2, _CHANNELS, side, side)
    pixels = torch.cartesian_prod(torch.arange(side), torch.arange(side)).view(side, side, 2)
    centres = (pixels + torch.randn(2, side, side, 2)).clamp(0, side - 1).flip(3)  # mmrotate puts x first.
    boxes = torch.cat([8 * centres, torch.ones(2, side, side, 3)], 3)
    y, x = centres.unbind(3)
    return Workload(
        timed_call(lambda m: ops.rotated_feature_align(m, boxes), maps, train=train),
        {"grid_sample": timed_call(lambda m: _sample(m, x, y).add_(m), maps, train=train)},
        traffic=(1 + train) * size_in_bytes(maps, maps, boxes),
    )


WORKLOADS: dict[str, Maker] = {
    "roi-align-rotated": partial(_pool, train=False),
    "roi-align-rotated-train": partial(_pool, train=True),
    "riroi-align-rotated": partial(_pool, train=False, invariant=True),
    "riroi-align-rotated-train": partial(_pool, train=True, invariant=True),
    "rotated-feature-align": partial(_refine, train=False),
    "rotated-feature-align-train": partial(_refine, train=True),
}
