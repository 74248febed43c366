"""The distances from each point of two sets to the nearest point of the other."""

import math
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import accumulation_dtype, check_choice, check_range, check_tensor

__all__ = ["chamfer_distance"]


def chamfer_distance(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Find each point's nearest in the other set, the first of equals.

    A point at a NaN distance is never preferred. Time grows with the number of pairs, and memory with the
    number of points.

    Args:
        xyz1: (B, N, D) points, where D is 2 or 3.
        xyz2: (B, M, D) points.

    Returns:
        The squared distances from `xyz1`, (B, N), and from `xyz2`, (B, M), in at least float32 and with
        gradients; then the int32 indices of those nearest points. An empty set is infinitely far,
        at index -1.
    """
    _NearestPoints.check(xyz1, xyz2)
    first, second = _in_one_dtype(xyz1, xyz2)
    (distances1, indices1), (distances2, indices2) = _to_nearest(first, second), _to_nearest(second, first)
    return distances1, distances2, indices1, indices2


def _in_one_dtype(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(accumulation_dtype(xyz1), xyz2.dtype)
    return xyz1.to(dtype).contiguous(), xyz2.to(dtype).contiguous()


def _to_nearest(points: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    if others.size(1) == 0:
        distances = points.new_full(points.shape[:2], math.inf)
        return distances, torch.full_like(distances, -1, dtype=torch.int32)
    indices = _nearest_points(points.detach(), others.detach())
    places = indices.long()
    pairs = zip(points.unbind(2), others.unbind(2), strict=True)
    squares = [(own - other.gather(1, places)).square() for own, other in pairs]
    return sum(squares[1:], squares[0]), indices


class _NearestPoints(Op):
    name = "chamfer_nearest_points"

    @staticmethod
    def reference(xyz1: Tensor, xyz2: Tensor) -> Tensor:
        points, others = _in_one_dtype(xyz1, xyz2)
        distances = (points[:, :, None] - others[:, None]).square().sum(3)
        return distances.nan_to_num(math.inf, math.inf).argmin(2).int()

    @staticmethod
    def check(xyz1: Tensor, xyz2: Tensor) -> None:
        check_tensor("xyz1", xyz1, ("B", "N", "D"))
        check_choice("the last size of xyz1", xyz1.size(2), (2, 3))
        check_tensor("xyz2", xyz2, (xyz1.size(0), "M", xyz1.size(2)), beside=xyz1)
        check_range("the number of points in a set", xyz2.size(1), 0, 2**31 - 1)

    @staticmethod
    def fake(xyz1: Tensor, xyz2: Tensor) -> Tensor:
        return xyz1.new_empty(xyz1.shape[:2], dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, xyz1: Tensor, xyz2: Tensor) -> Tensor:
        nearest = _NearestPoints.fake(xyz1, xyz2)
        kernels.nearest_points(*_in_one_dtype(xyz1, xyz2), nearest)
        return nearest

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(3, 21, 2, device=device), torch.randn(3, 13, 2, device=device)


_nearest_points = _NearestPoints()
