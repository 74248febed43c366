"""A fixed number of points from each box, as in PointRCNN."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import MOST_ROWS, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_range, check_tensor
from mmfoundation.ops.points._distances import first_hits
from mmfoundation.ops.points.points_in_boxes import check_points_and_boxes, example_boxes, in_frames

__all__ = ["RoIPointPool3d", "roipoint_pool3d"]


def roipoint_pool3d(
    points: Tensor, point_features: Tensor, boxes3d: Tensor, num_sampled_points: int = 512
) -> tuple[Tensor, Tensor]:
    """Take each box's first points, over and over if it has too few. There is no gradient.

    Args:
        points: (B, N, 3).
        point_features: (B, N, C).
        boxes3d: (B, T, 7), as for `points_in_boxes_all`.

    Returns:
        (B, T, num_sampled_points, 3 + C) positions and features, zeros for an empty box; and (B, T) int32
        flags that are 1 for an empty box.
    """
    members = _box_members(points, boxes3d, num_sampled_points)
    check_tensor("point_features", point_features, (*points.shape[:2], "C"), beside=points)
    rows = nn.functional.pad(torch.cat([points, point_features], 2).detach(), (0, 0, 1, 0))
    clouds = torch.arange(len(points), device=points.device)[:, None, None]
    return rows[clouds, members + 1], (members[..., 0] < 0).int()


class RoIPointPool3d(nn.Module):
    """`roipoint_pool3d` as a layer."""

    def __init__(self, num_sampled_points: int = 512) -> None:
        super().__init__()
        self.num_sampled_points = num_sampled_points

    def forward(self, points: Tensor, point_features: Tensor, boxes3d: Tensor) -> tuple[Tensor, Tensor]:
        return roipoint_pool3d(points, point_features, boxes3d, self.num_sampled_points)


class _BoxMembers(Op):
    name = "box_members"

    @staticmethod
    def reference(points: Tensor, boxes: Tensor, count: int) -> Tensor:
        members, found = first_hits(in_frames(points, boxes)[1], count)
        repeated = members.gather(2, torch.arange(count, device=points.device) % found.clamp(min=1))
        return torch.where(found > 0, repeated, -1).int()

    @staticmethod
    def check(points: Tensor, boxes: Tensor, count: int) -> None:
        check_points_and_boxes(points, boxes)
        check_range("num_sampled_points", count, 1, MOST_ROWS)

    @staticmethod
    def fake(points: Tensor, boxes: Tensor, count: int) -> Tensor:
        return points.new_empty((*boxes.shape[:2], count), dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, boxes: Tensor, count: int) -> Tensor:
        members = _BoxMembers.fake(points, boxes, count)
        kernels.points_of_boxes(*widened(points.mT, boxes), members)
        return members

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 70, 3, device=device), example_boxes(2, 5, device=device), 9


_box_members = _BoxMembers()
