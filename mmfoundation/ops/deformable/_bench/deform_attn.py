"""Deformable DETR's attention on an 800 x 608 image: an encoder layer, and a decoder's 900 queries."""

from functools import partial

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call
from mmfoundation.ops.deformable.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

__all__ = ["WORKLOADS"]

_LEVELS = [(76, 100), (38, 50), (19, 25), (10, 13)]
_HEADS, _CHANNELS, _POINTS = 8, 32, 4


def _pixel_centres(height: int, width: int) -> Tensor:
    y, x = torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in (height, width)), indexing="ij")
    return torch.stack([x, y], 2).view(-1, 2)


def _deform_attn(train: bool, batch: int = 1, queries: int | None = None) -> Workload:
    shapes = torch.tensor(_LEVELS)
    starts = shapes.prod(1).cumsum(0) - shapes.prod(1)
    pixels = torch.cat([_pixel_centres(*level) for level in _LEVELS])
    centres = pixels if queries is None else torch.rand(queries, 2)
    samples = batch, len(centres), _HEADS, len(_LEVELS), _POINTS
    locations = centres.view(-1, 1, 1, 1, 2) + torch.randn(*samples, 2) * 3 / shapes.flip(1).view(-1, 1, 2)
    weights = torch.randn(samples).flatten(3).softmax(3).view(samples)
    inputs = torch.randn(batch, len(pixels), _HEADS, _CHANNELS), locations, weights
    output_bytes = batch * len(centres) * _HEADS * _CHANNELS * 4

    def ours(value: Tensor, *sampling: Tensor) -> Tensor:
        return ops.multi_scale_deformable_attention(value, shapes, starts, *sampling)

    def peer(value: Tensor, *sampling: Tensor) -> Tensor:
        return multi_scale_deformable_attn_pytorch(value, _LEVELS, *sampling)

    return Workload(
        timed_call(ours, *inputs, train=train),
        {"grid_sample": timed_call(peer, *inputs, train=train)},
        traffic=(1 + 2 * train) * size_in_bytes(*inputs) + (1 + train) * output_bytes,
        flops=(1 + 2 * train) * weights.numel() * 4 * _CHANNELS * 2,
    )


WORKLOADS: dict[str, Maker] = {
    "deform-attn": partial(_deform_attn, train=False),
    "deform-attn-train": partial(_deform_attn, train=True),
    "deform-attn-decoder": partial(_deform_attn, train=False, batch=2, queries=900),
    "deform-attn-decoder-train": partial(_deform_attn, train=True, batch=2, queries=900),
}
