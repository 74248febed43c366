"""BorderAlign as in BorderDet's box branch: a box at every pixel of one level of a feature pyramid."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]

_HEIGHT, _WIDTH, _CHANNELS, _STEPS = 100, 152, 128, 10


def _with_grid_sample(boxes: Tensor, maps: Tensor) -> Tensor:
    """For one image's (B, 4) boxes, scaled to grid_sample's range and inside it."""
    x1, y1, x2, y2 = boxes.T
    starts = torch.stack([x1, y1, x1, y1, x2, y2, x2, y2]).view(4, 2, -1, 1)
    stops = torch.stack([x2, y1, x1, y2, x1, y2, x2, y1]).view(4, 2, -1, 1)
    grid = starts.lerp(stops, torch.linspace(0, 1, _STEPS + 1, device=maps.device)).permute(0, 3, 2, 1)
    samples = functional.grid_sample(maps.view(4, -1, _HEIGHT, _WIDTH), grid, align_corners=True)
    return samples.max(2).values.permute(1, 2, 0).contiguous()[None]


def _border_align(train: bool) -> Workload:
    maps = torch.randn(1, 4 * _CHANNELS, _HEIGHT, _WIDTH)
    centres = torch.cartesian_prod(torch.arange(_HEIGHT), torch.arange(_WIDTH)).flip(1)
    last = torch.tensor([_WIDTH - 1.0, _HEIGHT - 1.0]).repeat(2)
    reaches = (1 + 7 * torch.rand(len(centres), 4)) * torch.tensor([-1, -1, 1, 1])
    boxes = (centres.repeat(1, 2) + reaches).clamp(min=0).minimum(last)
    return Workload(
        timed_call(lambda x: ops.border_align(x, boxes[None], _STEPS), maps, train=train),
        {"grid_sample": timed_call(partial(_with_grid_sample, boxes / last * 2 - 1), maps, train=train)},
        traffic=(1 + train) * size_in_bytes(maps, maps, boxes),  # The output is as large as the input.
        flops=maps.numel() * 8 * (_STEPS + 1 + train),
    )


WORKLOADS: dict[str, Maker] = {
    "border-align": partial(_border_align, train=False),
    "border-align-train": partial(_border_align, train=True),
}
