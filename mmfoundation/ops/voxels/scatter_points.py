"""Reduce the features of all the points in each voxel, however many there are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import INDICES, MOST_ROWS, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_dtype, check_choice, check_range, check_tensor

__all__ = ["DynamicScatter", "VoxelGroups", "dynamic_scatter", "group_by_voxel", "group_rows", "reduce_runs"]


def dynamic_scatter(feats: Tensor, coors: Tensor, reduce_type: str = "max") -> tuple[Tensor, Tensor]:
    """Reduce the rows that have the same coordinates. Rows with a negative coordinate are dropped.

    Args:
        feats: (N, C).
        coors: (N, D) integers.
        reduce_type: "max", whose gradient goes to the first maximum; "mean" or "sum".

    Returns:
        The (V, C) features and (V, D) coordinates of the voxels, sorted by coordinates.
    """
    check_choice("reduce_type", reduce_type, ("max", "mean", "sum"))
    check_tensor("feats", feats, ("N", "C"))
    check_tensor("coors", coors, (feats.size(0), "D"), dtypes=INDICES, beside=feats)
    groups = group_by_voxel(coors)
    return groups.reduce(feats, reduce_type), groups.cells


class DynamicScatter(nn.Module):
    """`dynamic_scatter` as a layer, with the mean if `average_points` and else the maximum.

    The coordinates are given, so `voxel_size` and `point_cloud_range` are only kept.
    """

    def __init__(
        self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool
    ) -> None:
        super().__init__()
        self.voxel_size, self.point_cloud_range = voxel_size, point_cloud_range
        self.average_points = average_points

    def forward_single(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        """`coors` holds (z, y, x), or (sample, z, y, x) with the samples in any order."""
        return self.forward_single(points, coors)

    def extra_repr(self) -> str:
        return f"{self.voxel_size}, {self.point_cloud_range}, average_points={self.average_points}"


class VoxelGroups(NamedTuple):
    """The distinct coordinates, sorted. The points of voxel v are `order[starts[v]:starts[v + 1]]`."""

    cells: Tensor
    order: Tensor
    starts: Tensor
    point_count: int

    @property
    def voxel_of_point(self) -> Tensor:
        """-1 for a point that has a negative coordinate."""
        voxels = torch.repeat_interleave(self.counts, output_size=len(self.order))
        return voxels.new_full([self.point_count], -1).index_copy_(0, self.order, voxels)

    @property
    def counts(self) -> Tensor:
        return self.starts.diff().int()

    def reduce(self, feats: Tensor, reduce_type: str) -> Tensor:
        """Each voxel's "max", "mean" or "sum" of the (N, C) features."""
        if reduce_type != "mean":
            return reduce_runs(feats, self.order, self.starts, reduce_type == "max")
        sums = reduce_runs(*widened(feats), self.order, self.starts, False)
        return as_dtype(sums / self.counts[:, None], feats.dtype)


def group_by_voxel(coors: Tensor) -> VoxelGroups:
    """Points that have a negative coordinate are in no voxel."""
    order, starts = group_rows(coors if coors.dtype in INDICES else coors.int())
    return VoxelGroups(coors.index_select(0, order[starts[:-1]]), order, starts, len(coors))


def _key_steps(coors: Tensor) -> Tensor:
    """What a step along each axis adds to a number that sorts as the rows do."""
    lasts = coors.T.contiguous().amax(1).tolist() if len(coors) else [0] * coors.size(1)
    sides = [max(last + 1, 1) for last in lasts]
    if math.prod(sides) >= 2**63:
        raise ValueError(f"coors must span fewer than 2^63 voxels, but span {sides}")
    return coors.new_tensor([math.prod(sides[axis + 1 :]) for axis in range(len(sides))], dtype=torch.int64)


class _GroupRows(Op):
    """The `order` and `starts` of `VoxelGroups`."""

    name = "group_rows"

    @staticmethod
    def reference(coors: Tensor) -> tuple[Tensor, Tensor]:
        rows = (coors >= 0).all(1).nonzero()[:, 0]
        keys, order = (coors * _key_steps(coors)).sum(1)[rows].sort(stable=True)
        counts = keys.unique_consecutive(return_counts=True)[1]
        return rows[order], nn.functional.pad(counts.cumsum(0), (1, 0))

    @staticmethod
    def check(coors: Tensor) -> None:
        check_tensor("coors", coors, ("N", "D"), dtypes=INDICES)
        check_range("the number of points", coors.size(0), 0, MOST_ROWS - 1)

    @staticmethod
    def fake(coors: Tensor) -> tuple[Tensor, Tensor]:
        listed, starts = (torch.library.get_ctx().new_dynamic_size(min=least) for least in (0, 1))
        return coors.new_empty(listed, dtype=torch.int64), coors.new_empty(starts, dtype=torch.int64)

    @staticmethod
    def forward(kernels: Kernels, coors: Tensor) -> tuple[Tensor, Tensor]:
        return kernels.group_rows(coors.contiguous(), _key_steps(coors))

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return (torch.randint(-1, 4, (300, 3), dtype=torch.int32, device=device),)


class _ReduceRuns(Op):
    """The sum or maximum of each run of rows, `order[starts[v]:starts[v + 1]]`. No row is listed twice."""

    name = "reduce_runs"
    differentiable = ("features",)

    @staticmethod
    def reference(features: Tensor, order: Tensor, starts: Tensor, is_max: bool) -> Tensor:
        rows = widened(features)[0][order]
        places = torch.arange(len(order), device=order.device)
        run = torch.searchsorted(starts.contiguous(), places, right=True) - 1
        zeros = rows.new_zeros(len(starts) - 1, rows.size(1))
        if not is_max:
            return zeros.index_add(0, run, rows).to(features.dtype)
        run, values = run[:, None].expand_as(rows), rows.detach()
        largest = zeros.scatter_reduce(0, run, values, "amax", include_self=False).gather(0, run)
        candidates = torch.where((values == largest) | values.isnan(), places[:, None], len(order))
        first = torch.full_like(zeros, len(order), dtype=torch.int64).scatter_reduce(
            0, run, candidates, "amin"
        )
        return nn.functional.pad(rows, (0, 0, 0, 1)).gather(0, first).to(features.dtype)

    @staticmethod
    def check(features: Tensor, order: Tensor, starts: Tensor, is_max: bool) -> None:
        check_tensor("feats", features, ("N", "C"))
        check_range("the number of points", features.size(0), 0, MOST_ROWS)
        check_tensor("order", order, ("listed",), dtypes=[torch.int64], beside=features)
        check_tensor("starts", starts, ("V + 1",), dtypes=[torch.int64], beside=features)

    @staticmethod
    def fake(features: Tensor, order: Tensor, starts: Tensor, is_max: bool) -> Tensor:
        return features.new_empty(starts.size(0) - 1, features.size(1))

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        return _ReduceRuns.training_forward(kernels, *args)[0]

    @staticmethod
    def training_forward(kernels: Kernels, *args: Any) -> tuple[Tensor, list[Tensor]]:
        features, order, starts, is_max = args
        (wide,) = widened(features)
        output = _ReduceRuns.fake(wide, order, starts, is_max)
        winners = torch.empty_like(output, dtype=torch.int32) if is_max else None
        kernels.reduce_voxels(wide, order.contiguous(), starts.contiguous(), output, winners)
        return as_dtype(output, features.dtype), [] if winners is None else [winners]

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Any, found: Sequence[Tensor], *args: Any
    ) -> list[Tensor]:
        features, order, starts, is_max = args
        (wide,) = widened(grad)
        grad_features, winners = wide.new_empty(features.shape), found[0] if is_max else None
        kernels.reduce_voxels_backward(wide, order.contiguous(), starts.contiguous(), winners, grad_features)
        return [as_dtype(grad_features, features.dtype)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        order, starts = torch.randperm(20, device=device)[:17], torch.tensor([0, 1, 9, 9, 17], device=device)
        return torch.randn(20, 5, device=device), order, starts, True


group_rows, reduce_runs = _GroupRows(), _ReduceRuns()
