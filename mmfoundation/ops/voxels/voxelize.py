"""Sort points into the voxels of a grid, with memory that follows the points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import MOST_ROWS, rows_or_zeros, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    LONGEST_SIDE,
    as_dtype,
    as_pair,
    check_range,
    check_tensor,
)
from mmfoundation.ops.voxels.scatter_points import group_rows

__all__ = ["Voxelization", "voxelization"]

_Numbers = Sequence[float] | Tensor


def voxelization(
    points: Tensor,
    voxel_size: _Numbers,
    coors_range: _Numbers,
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """Collect the points of each voxel. Those outside the grid, or not finite, are dropped.

    Args:
        points: (N, C), of which the first three columns are x, y and z. They get no gradient.
        voxel_size: Along x, y and z.
        coors_range: The least x, y and z, and then the greatest. The grid has `round(extent / size)` voxels.
        max_points: A voxel keeps its first points, up to this many.
        max_voxels: Voxels that first appear after this many are dropped.
        deterministic: Not used: the result never varies.

    Returns:
        The (V, max_points, C) voxels, padded with zeros, in the order of their first points; their (V, 3)
        int32 coordinates as z, y and x; and their (V,) int32 counts. If a limit is -1, only the (N, 3)
        coordinates of the points are returned, with -1 for those that are dropped.
    """
    check_tensor("points", points, ("N", "C"))
    size, extent = _floats("voxel_size", voxel_size, 3), _floats("coors_range", coors_range, 6)
    grid = points.detach(), extent[:3], size, _sides(size, extent)
    return (
        _voxel_cells(*grid) if -1 in (max_points, max_voxels) else _fill_voxels(*grid, max_points, max_voxels)
    )


class Voxelization(nn.Module):
    """`voxelization` as a layer. `max_voxels` may be a pair, for training and for evaluation.

    Attributes:
        grid_size: The number of voxels along x, y and z.
        pcd_shape: The shape of a map of pillars on that grid, (1, y, x).
    """

    def __init__(
        self,
        voxel_size: _Numbers,
        point_cloud_range: _Numbers,
        max_num_points: int,
        max_voxels: int | Sequence[int] = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size, self.point_cloud_range = voxel_size, point_cloud_range
        self.max_num_points, self.deterministic = max_num_points, deterministic
        self.max_voxels = as_pair("max_voxels", max_voxels)
        sides = _sides(
            _floats("voxel_size", voxel_size, 3), _floats("point_cloud_range", point_cloud_range, 6)
        )
        self.grid_size, self.pcd_shape = torch.tensor(sides), [1, sides[1], sides[0]]

    def forward(self, input: Tensor) -> Any:
        limit = self.max_voxels[0 if self.training else 1]
        return voxelization(input, self.voxel_size, self.point_cloud_range, self.max_num_points, limit)

    def extra_repr(self) -> str:
        return f"{self.voxel_size}, {self.point_cloud_range}, {self.max_num_points}, {self.max_voxels}"


def _floats(name: str, values: _Numbers, count: int) -> list[float]:
    if len(values) != count:
        raise ValueError(f"{name} must have {count} numbers, but got {values!r}")
    return [float(value) for value in values]


def _sides(size: list[float], extent: list[float]) -> list[int]:
    """In float32 and with halves rounded up, as mmcv's kernels have it."""
    with np.errstate(all="ignore"):
        low, high, step = np.array([extent[:3], extent[3:], size], np.float32)
        sides = np.floor(((high - low) / step).astype(np.float64) + 0.5)
    if not np.isfinite(sides).all():
        raise ValueError(f"a grid must be finite, but voxels of {size} do not fill the range {extent}")
    return [int(side) for side in sides]


class _VoxelCells(Op):
    name = "voxel_cells"

    @staticmethod
    def reference(
        points: Tensor, corner: Sequence[float], size: Sequence[float], sides: Sequence[int]
    ) -> Tensor:
        (xyz,) = widened(points[:, :3])
        cells = ((xyz - xyz.new_tensor(corner)) / xyz.new_tensor(size)).floor()
        is_inside = ((cells >= 0) & (cells < xyz.new_tensor(sides))).all(1, keepdim=True)
        return torch.where(is_inside, cells.flip(1), -1).int()

    @staticmethod
    def check(points: Tensor, corner: Sequence[float], size: Sequence[float], sides: Sequence[int]) -> None:
        check_tensor("points", points, ("N", "C"))
        check_range("the number of points", points.size(0), 0, MOST_ROWS)
        check_range("the number of columns in points", points.size(1), 3, MOST_ROWS)
        for side in sides:
            check_range("the number of voxels along an axis", side, 0, LONGEST_SIDE)
        check_range("the number of voxels in the grid", math.prod(sides), 0, 2**62)

    @staticmethod
    def fake(points: Tensor, *_: Any) -> Tensor:
        return points.new_empty((points.size(0), 3), dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, *grid: Any) -> Tensor:
        cells = _VoxelCells.fake(points)
        kernels.cells_of_points(*widened(points), *grid, cells)
        return cells

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(300, 4, device=device), [-2.0, -1.5, -1.0], [0.8, 0.75, 1.0], [5, 4, 2]


class _FillVoxels(Op):
    name = "fill_voxels"

    @staticmethod
    def reference(
        points: Tensor,
        corner: Sequence[float],
        size: Sequence[float],
        sides: Sequence[int],
        max_points: int,
        max_voxels: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        cells = _VoxelCells.reference(points, corner, size, sides)
        order, starts = group_rows.reference(cells)
        firsts, kept = (each[:max_voxels] for each in order[starts[:-1]].sort())
        counts = starts.diff()[kept].clamp(max=max_points)
        slots = torch.arange(max_points, device=points.device)
        places = torch.where(slots < counts[:, None], starts[kept, None] + slots, -1)
        return rows_or_zeros(points[order], places), cells[firsts], counts.int()

    @staticmethod
    def check(points: Tensor, *rest: Any) -> None:
        _VoxelCells.check(points, *rest[:3])
        check_range("max_points", rest[3], 0, MOST_ROWS)
        check_range("max_voxels", rest[4], 0, 2**62)

    @staticmethod
    def fake(points: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
        found = torch.library.get_ctx().new_dynamic_size()
        cells, counts = (points.new_empty(shape, dtype=torch.int32) for shape in ((found, 3), (found,)))
        return points.new_empty(found, rest[3], points.size(1)), cells, counts

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
        voxels, cells, counts = kernels.fill_voxels(*widened(points), *rest)
        return as_dtype(voxels, points.dtype), cells, counts

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return *_VoxelCells.example(device), 4, 30


_voxel_cells, _fill_voxels = _VoxelCells(), _FillVoxels()
