"""Pick points that lie far from each other, as in PointNet++."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._indices import MOST_ROWS, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_range, check_tensor
from mmfoundation.ops.points._distances import check_cloud, squared_distances

__all__ = ["furthest_point_sample", "furthest_point_sample_with_dist"]

_FIRST_GAP = 1e10


def furthest_point_sample(points_xyz: Tensor, num_points: int) -> Tensor:
    """Start at point 0, and keep taking the point that is furthest from all those taken.

    Later picks are finite points. Once no new position is left, they are all 0. Ties fall as in mmcv.

    Args:
        points_xyz: (B, N, 3).
        num_points: How many to pick.

    Returns:
        (B, num_points) int32 indices.
    """
    return _furthest_points(points_xyz, num_points, False)


def furthest_point_sample_with_dist(points_dist: Tensor, num_points: int) -> Tensor:
    """The same for any measure: row i of the (B, N, N) `points_dist` holds the distances from point i."""
    return _furthest_points(points_dist, num_points, True)


def _tie_order(count: int) -> list[int]:
    """By the low bits of the index in reverse, and then by the rest."""
    low_bits = min(count.bit_length() - 1, 10)
    return sorted(range(count), key=lambda index: f"{index % 2**low_bits:0{low_bits}b}"[::-1])


class _FurthestPoints(Op):
    name = "furthest_points"

    @staticmethod
    def reference(points: Tensor, num_points: int, by_distance: bool) -> Tensor:
        (points,) = widened(points)
        picks = points.new_zeros(len(points), num_points, dtype=torch.int64)
        if not picks.numel():
            return picks.int()
        clouds, order = torch.arange(len(points)), picks.new_tensor(_tie_order(points.size(1)))
        is_finite = points.diagonal(0, 1, 2).isfinite() if by_distance else points.isfinite().all(2)
        gaps = torch.where(is_finite, _FIRST_GAP, -1.0).to(points.dtype)
        for i in range(1, num_points):
            last = points[clouds, picks[:, i - 1]]
            gaps = gaps.fmin(last if by_distance else squared_distances(last[:, None], points)[:, 0])
            largest, place = gaps[:, order].max(1)
            picks[:, i] = order[place] * (largest > 0)
        return picks.int()

    @staticmethod
    def check(points: Tensor, num_points: int, by_distance: bool) -> None:
        if by_distance:
            check_tensor("points_dist", points, ("B", "N", "N"))
            check_tensor("points_dist", points, ("B", "N", points.size(1)))
        else:
            check_cloud("points_xyz", points)
        check_range("num_points", num_points, 0, MOST_ROWS)
        if points.size(0) and num_points and not points.size(1):
            raise ValueError(f"a cloud must have points for {num_points} to be picked, but has none")

    @staticmethod
    def fake(points: Tensor, num_points: int, by_distance: bool) -> Tensor:
        return points.new_empty((points.size(0), num_points), dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, num_points: int, by_distance: bool) -> Tensor:
        picks = _FurthestPoints.fake(points, num_points, by_distance)
        kernels.furthest_points(*widened(points), by_distance, picks)
        return picks

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 150, 3, device=device), 9, False


_furthest_points = _FurthestPoints()
