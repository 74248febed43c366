"""Chamfer distances between many small outlines, as in Oriented RepPoints, and between two large clouds."""

from functools import partial

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes

__all__ = ["WORKLOADS"]


def _with_cdist(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    distances = torch.cdist(first, second)
    return distances.min(2).values.square(), distances.min(1).values.square()


def _chamfer_distance(batch: int, count: int, axes: int) -> Workload:
    first, second = torch.randn(2, batch, count, axes)
    return Workload(
        lambda: ops.chamfer_distance(first, second)[:2],
        {"cdist": partial(_with_cdist, first, second)},
        traffic=size_in_bytes(first, second) + 2 * batch * count * 8,
        flops=batch * count**2 * (3 * axes - 1),
    )


WORKLOADS: dict[str, Maker] = {
    "chamfer-distance": partial(_chamfer_distance, 2000, 40, 2),
    "chamfer-distance-clouds": partial(_chamfer_distance, 1, 4096, 3),
}
