"""The points within a distance of each centre, as in PointNet++."""

import math
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._indices import INDICES, MOST_ROWS, as_indices, rows_or_zeros, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_range, check_tensor
from mmfoundation.ops.points._distances import check_cloud, first_hits, squared_distances

__all__ = ["ball_query", "cloud_of_rows"]


def ball_query(
    min_radius: float,
    max_radius: float,
    sample_num: int,
    xyz: Tensor,
    center_xyz: Tensor,
    xyz_batch_cnt: Tensor | None = None,
    center_xyz_batch_cnt: Tensor | None = None,
) -> Tensor:
    """Find each ball's first points by index, which need not be its nearest.

    A point counts if `min_radius <= distance < max_radius`, or if it lies at the centre. The first hit fills
    any places that are left, and a ball with no hit holds zeros.

    Args:
        xyz: (B, N, 3) points.
        center_xyz: (B, M, 3) centres.
        xyz_batch_cnt: For stacked clouds, the (B,) numbers of their points; `xyz` is then (N, 3). Indices
            count from each cloud's start, and a ball with no hit begins with -1.
        center_xyz_batch_cnt: The same for the centres, which are then (M, 3).

    Returns:
        (B, M, sample_num) int32 indices, or (M, sample_num) for stacked clouds.
    """
    sizes = float(min_radius), float(max_radius), sample_num
    if xyz_batch_cnt is None and center_xyz_batch_cnt is None:
        return _ball_query(xyz, center_xyz, None, None, *sizes)
    check_tensor("xyz", xyz, ("N", 3))
    check_tensor("center_xyz", center_xyz, ("M", 3))
    return _ball_query(xyz[None], center_xyz[None], xyz_batch_cnt, center_xyz_batch_cnt, *sizes)[0]


def cloud_of_rows(counts: Tensor, rows: int) -> Tensor:
    """For each row of stacked clouds, the number of its cloud; `len(counts)` for one past them all."""
    return torch.searchsorted(counts.cumsum(0), torch.arange(rows, device=counts.device), right=True)


class _BallQuery(Op):
    name = "ball_query"

    @staticmethod
    def reference(
        xyz: Tensor,
        centres: Tensor,
        counts: Tensor | None,
        centre_counts: Tensor | None,
        min_radius: float,
        max_radius: float,
        sample_num: int,
    ) -> Tensor:
        squares = squared_distances(centres, xyz)
        inner, outer = squares.new_tensor([min_radius, max_radius]).square()
        hits = (squares == 0) | ((squares >= inner) & (squares < outer))
        slots, start, nothing = torch.arange(sample_num, device=xyz.device), xyz.new_zeros(()).long(), 0
        if counts is not None and centre_counts is not None:
            clouds = cloud_of_rows(centre_counts, centres.size(1))[:, None]
            hits &= clouds == cloud_of_rows(counts, xyz.size(1))
            start, nothing = rows_or_zeros(counts.cumsum(0) - counts, clouds), -1
        members, found = first_hits(hits, sample_num)
        members = torch.where(slots < found, members, members[..., :1]) - start
        return torch.where(found > 0, members, nothing * (slots == 0)).int()

    @staticmethod
    def check(xyz: Tensor, centres: Tensor, counts: Any, centre_counts: Any, *sizes: Any) -> None:
        check_cloud("xyz", xyz)
        check_cloud("center_xyz", centres, xyz)
        if counts is not None or centre_counts is not None:
            check_tensor("xyz", xyz, (1, "N", 3))
            check_tensor("xyz_batch_cnt", counts, ("B",), dtypes=INDICES, beside=xyz)
            check_tensor("center_xyz_batch_cnt", centre_counts, counts.shape, dtypes=INDICES, beside=xyz)
        min_radius, max_radius, sample_num = sizes
        check_range("max_radius", max_radius, 0, math.inf)
        check_range("min_radius", min_radius, 0, max_radius)
        check_range("sample_num", sample_num, 0, MOST_ROWS)

    @staticmethod
    def fake(xyz: Tensor, centres: Tensor, *rest: Any) -> Tensor:
        return xyz.new_empty((*centres.shape[:2], rest[-1]), dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, xyz: Tensor, centres: Tensor, *rest: Any) -> Tensor:
        members = _BallQuery.fake(xyz, centres, *rest)
        counts = [each if each is None else as_indices(each) for each in rest[:2]]
        kernels.ball_members(*widened(xyz, centres), *counts, *rest[2:4], members)
        return members

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        xyz, centres = torch.randn(1, 90, 3, device=device), torch.randn(1, 11, 3, device=device)
        return xyz, centres, *torch.tensor([[50, 40], [4, 7]], dtype=torch.int32, device=device), 0.2, 1.0, 5


_ball_query = _BallQuery()
