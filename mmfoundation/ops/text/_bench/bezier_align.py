"""BezierAlign as in ABCNet: 8 x 32 bins for each word, with one sample in a bin."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]

_WORDS, _ROWS, _COLUMNS, _SIDE = 100, 8, 32, 160


def _with_grid_sample(points: Tensor, maps: Tensor) -> Tensor:
    """For the (R, 8, 2) control points of words inside one square image."""
    u, v = (torch.arange(bins, device=maps.device)[:, None] / bins for bins in (_COLUMNS, _ROWS))
    basis = torch.cat([(1 - u) ** 3, 3 * u * (1 - u) ** 2, 3 * u**2 * (1 - u), u**3], 1)
    top, bottom = basis @ points[:, None, :4], basis @ points[:, None, 4:].flip(2)
    grid = top.lerp(bottom, v[:, None]).view(1, -1, _COLUMNS, 2) / _SIDE * 2 - 1
    samples = functional.grid_sample(maps, grid, align_corners=False)
    return samples.view(-1, _WORDS, _ROWS, _COLUMNS).transpose(0, 1).contiguous()


def _bezier_align(train: bool) -> Workload:
    maps = torch.randn(1, 256, _SIDE, _SIDE)
    outline = torch.tensor([[0, 0], [10, -3], [20, -3], [30, 0], [30, 8], [20, 5], [10, 5], [0, 8]])
    points = outline + torch.rand(_WORDS, 8, 2) + 8 + (_SIDE - 48) * torch.rand(_WORDS, 1, 2)
    layer, beziers = ops.BezierAlign((_ROWS, _COLUMNS), 1, 1), functional.pad(points.flatten(1), (1, 0))
    return Workload(
        timed_call(lambda x: layer(x, beziers), maps, train=train),
        {"grid_sample": timed_call(partial(_with_grid_sample, points), maps, train=train)},
        traffic=(1 + train) * size_in_bytes(maps, layer(maps, beziers)),
    )


WORKLOADS: dict[str, Maker] = {
    "bezier-align": partial(_bezier_align, train=False),
    "bezier-align-train": partial(_bezier_align, train=True),
}
