"""Pool the points of each box on a grid that turns with the box, as in Part-A2."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import MOST_ROWS, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import LONGEST_SIDE, as_dtype, check_choice, check_range, check_tensor
from mmfoundation.ops.points.points_in_boxes import example_boxes, in_frames
from mmfoundation.ops.voxels.scatter_points import reduce_runs

__all__ = ["RoIAwarePool3d", "roiaware_pool3d"]

_MODES = ("max", "avg")


def roiaware_pool3d(
    rois: Tensor,
    pts: Tensor,
    pts_feature: Tensor,
    out_size: int | Sequence[int],
    max_pts_per_voxel: int = 128,
    mode: int | str = "max",
) -> Tensor:
    """The maximum or mean of the features in each cell of each box; 0 where there are none.

    Args:
        rois: (T, 7) boxes, as for `points_in_boxes_all`.
        pts: (N, 3).
        pts_feature: (N, C). Only these get a gradient; under "max", the first maximum does.
        out_size: The cells along a box's length, width and height.
        max_pts_per_voxel: A cell keeps its first points, one fewer than this.
        mode: "max" or 0; "avg" or 1.

    Returns:
        (T, *out_size, C).
    """
    check_choice("mode", mode, (*_MODES, 0, 1))
    sides = [out_size] * 3 if isinstance(out_size, int) else list(out_size)
    return _pool_cells(pts_feature, pts, rois, sides, max_pts_per_voxel - 1, mode in ("max", 0))


class RoIAwarePool3d(nn.Module):
    """`roiaware_pool3d` as a layer."""

    def __init__(
        self, out_size: int | Sequence[int], max_pts_per_voxel: int = 128, mode: str = "max"
    ) -> None:
        super().__init__()
        check_choice("mode", mode, _MODES)
        self.out_size, self.max_pts_per_voxel, self.mode = out_size, max_pts_per_voxel, _MODES.index(mode)

    def forward(self, rois: Tensor, pts: Tensor, pts_feature: Tensor) -> Tensor:
        return roiaware_pool3d(rois, pts, pts_feature, self.out_size, self.max_pts_per_voxel, self.mode)


class _PoolCells(Op):
    name = "roiaware_pool3d"
    differentiable = ("features",)
    atomic_backward = True

    @staticmethod
    def reference(
        features: Tensor, points: Tensor, boxes: Tensor, sides: Sequence[int], most: int, is_max: bool
    ) -> Tensor:
        wide, points, boxes = widened(features, points, boxes)
        positions, is_inside = (each[0] for each in in_frames(points[None], boxes[None]))
        box, point = is_inside.nonzero().unbind(1)
        limits = boxes.new_tensor(sides)
        x, y, z = (positions[box, point] / (boxes[box, 3:6] / limits)).clamp(0 * limits, limits - 1).long().T
        cell, order = (((box * sides[0] + x) * sides[1] + y) * sides[2] + z).sort(stable=True)
        is_kept = torch.arange(len(cell), device=cell.device) - torch.searchsorted(cell, cell) < most
        cells = torch.arange(len(boxes) * math.prod(sides) + 1, device=cell.device)
        starts = torch.searchsorted(cell[is_kept], cells)
        pooled = reduce_runs.reference(wide, point[order][is_kept], starts, is_max)
        pooled = pooled if is_max else pooled / starts.diff().clamp(min=1)[:, None]
        return pooled.view(len(boxes), *sides, features.size(1)).to(features.dtype)

    @staticmethod
    def check(
        features: Tensor, points: Tensor, boxes: Tensor, sides: Sequence[int], most: int, _: bool
    ) -> None:
        check_tensor("pts_feature", features, ("N", "C"))
        check_range("the number of points", features.size(0), 0, MOST_ROWS)
        check_tensor("pts", points, (features.size(0), 3), beside=features)
        check_tensor("rois", boxes, ("T", 7), beside=features)
        if len(sides) != 3:
            raise ValueError(f"out_size must be one integer or three, but got {tuple(sides)}")
        for side in sides:
            check_range("out_size", side, 1, LONGEST_SIDE)
        check_range("max_pts_per_voxel", most + 1, 1, MOST_ROWS)

    @staticmethod
    def fake(features: Tensor, points: Tensor, boxes: Tensor, sides: Sequence[int], *_: Any) -> Tensor:
        return features.new_empty(boxes.size(0), *sides, features.size(1))

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        return _PoolCells.training_forward(kernels, *args)[0]

    @staticmethod
    def training_forward(kernels: Kernels, *args: Any) -> tuple[Tensor, list[Tensor]]:
        features, points, boxes, sides, most, is_max = args
        wide, *geometry = widened(features, points.T[None], boxes[None])
        output = _PoolCells.fake(wide, points, boxes, sides).zero_()
        counts = output.new_zeros(output.shape[:4], dtype=torch.int32)
        winners = torch.empty_like(output, dtype=torch.int32) if is_max else None
        kernels.pool_cells(*geometry, wide, most, output, counts, winners)
        return as_dtype(output, features.dtype), [counts] if winners is None else [counts, winners]

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Any, found: Sequence[Tensor], *args: Any
    ) -> list[Tensor]:
        features, points, boxes, _, _, is_max = args
        wide, *geometry = widened(grad, points.T[None], boxes[None])
        grad_features = wide.new_zeros(features.shape)
        kernels.pool_cells_backward(*geometry, wide, found[0], found[1] if is_max else None, grad_features)
        return [as_dtype(grad_features, features.dtype)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        features, points = torch.randn(70, 4, device=device), torch.randn(70, 3, device=device)
        return features, points, example_boxes(3, device=device), [2, 1, 2], 3, True


_pool_cells = _PoolCells()
