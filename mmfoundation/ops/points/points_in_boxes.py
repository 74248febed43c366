"""Which points lie in which upright boxes.

A box is (x, y, z, length, width, height, yaw): z is that of its bottom, and the yaw turns anticlockwise.
A point on a side is outside, and one on the top or the bottom is inside.
"""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._indices import widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.points._distances import check_cloud, first_hits

__all__ = [
    "check_points_and_boxes",
    "example_boxes",
    "in_frames",
    "points_in_boxes_all",
    "points_in_boxes_cpu",
    "points_in_boxes_part",
]


def points_in_boxes_part(points: Tensor, boxes: Tensor) -> Tensor:
    """For (B, N, 3) points and (B, T, 7) boxes, the (B, N) int32 index of each point's first box, or -1."""
    return _points_in_boxes(points, boxes, False)


def points_in_boxes_all(points: Tensor, boxes: Tensor) -> Tensor:
    """For (B, N, 3) points and (B, T, 7) boxes, (B, N, T) int32: 1 where a point is in a box, else 0."""
    return _points_in_boxes(points, boxes, True)


def points_in_boxes_cpu(points: Tensor, boxes: Tensor) -> Tensor:
    """`points_in_boxes_all`, which runs on any device."""
    return points_in_boxes_all(points, boxes)


def check_points_and_boxes(points: Tensor, boxes: Tensor) -> None:
    check_cloud("points", points)
    check_tensor("boxes", boxes, (points.size(0), "T", 7), beside=points)


def in_frames(points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, T, N, 3) positions from each box's lowest corner along its axes, and which are inside."""
    points, boxes = widened(points, boxes)
    x, y, z = points[:, None].unbind(3)
    box_x, box_y, bottom, length, width, height, yaw = boxes[:, :, None].unbind(3)
    ahead = (x - box_x) * yaw.cos() + (y - box_y) * yaw.sin()
    aside = (y - box_y) * yaw.cos() - (x - box_x) * yaw.sin()
    is_level = (z - (bottom + height / 2)).abs() <= height / 2
    is_inside = (ahead.abs() < length / 2) & (aside.abs() < width / 2) & is_level
    return torch.stack([ahead + length / 2, aside + width / 2, z - bottom], 3), is_inside


def example_boxes(*shape: int, device: torch.device) -> Tensor:
    """Boxes round the origin, for points from `torch.randn`."""
    low, span = torch.tensor([[-1, -1, -2, 1, 1, 1, -3], [2, 2, 2, 2, 2, 2, 6]], device=device)
    return low + span * torch.rand(*shape, 7, device=device)


class _PointsInBoxes(Op):
    name = "points_in_boxes"

    @staticmethod
    def reference(points: Tensor, boxes: Tensor, all_boxes: bool) -> Tensor:
        is_inside = in_frames(points, boxes)[1].mT.contiguous()
        if all_boxes:
            return is_inside.int()
        first, found = first_hits(is_inside, 1)
        return torch.where(found > 0, first, -1)[..., 0].int()

    @staticmethod
    def check(points: Tensor, boxes: Tensor, all_boxes: bool) -> None:
        check_points_and_boxes(points, boxes)

    @staticmethod
    def fake(points: Tensor, boxes: Tensor, all_boxes: bool) -> Tensor:
        shape = (*points.shape[:2], boxes.size(1)) if all_boxes else points.shape[:2]
        return points.new_empty(shape, dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, boxes: Tensor, all_boxes: bool) -> Tensor:
        output = _PointsInBoxes.fake(points, boxes, all_boxes)
        kernels.boxes_of_points(*widened(points.mT, boxes), output)
        return output

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 70, 3, device=device), example_boxes(2, 5, device=device), False


_points_in_boxes = _PointsInBoxes()
