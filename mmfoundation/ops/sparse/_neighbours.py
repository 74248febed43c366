"""Which sites a sliding window joins. `csrc/ops/sparse/bind.cpp` describes windows and tables."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import MOST_ROWS, rows_or_zeros
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_range, check_tensor

__all__ = ["Axis", "Neighbours", "Pairs", "check_table", "example_pairs", "find_neighbours"]


class Axis(NamedTuple):
    """A window along one axis. Coarse site s reads the fine sites s * stride - padding + tap * dilation."""

    fine: int
    coarse: int
    taps: int
    stride: int
    padding: int
    dilation: int


class Pairs(NamedTuple):
    """`table[tap, j]` is the input row that the output `rows[j]` reads, or -1. Both lists go by site."""

    table: Tensor
    rows: Tensor
    input_rows: Tensor

    def reversed(self) -> "Pairs":
        return Pairs(_reverse_table(*self), self.input_rows, self.rows)


class Neighbours(NamedTuple):
    """What a layer leaves under its `indice_key`."""

    out_indices: Tensor
    in_indices: Tensor
    pairs: Pairs
    out_shape: list[int]
    in_shape: list[int]

    def reversed(self) -> "Neighbours":
        return Neighbours(
            self.in_indices, self.out_indices, self.pairs.reversed(), self.in_shape, self.out_shape
        )


def find_neighbours(
    indices: Tensor, batch: int, axes: Sequence[Axis], *, keeps_sites: bool = False, transposed: bool = False
) -> Neighbours:
    """`indices` are on the fine grid, or if `transposed` on the coarse one."""
    window = [number for axis in axes for number in axis]
    reached = indices if keeps_sites else _reached_sites(indices, batch, window, transposed)
    fine, coarse = (reached, indices) if transposed else (indices, reached)
    pairs = Pairs(*_join_sites(fine, coarse, batch, window))
    found = Neighbours(coarse, fine, pairs, [axis.coarse for axis in axes], [axis.fine for axis in axes])
    return found.reversed() if transposed else found


def check_table(first: Tensor, table: Tensor, rows: Tensor, input_rows: Tensor, inputs: int | str) -> None:
    check_tensor("table", table, ("taps", "M"), dtypes=[torch.int32], beside=first)
    check_tensor("rows", rows, table.shape[1:], dtypes=[torch.int32], beside=first)
    check_tensor("the sites of the features", input_rows, (inputs,), dtypes=[torch.int32], beside=first)


def example_pairs(device: torch.device) -> Pairs:
    """For 30 inputs."""
    return Pairs(*_JoinSites.reference(*_JoinSites.example(device)))


def _axes(window: Sequence[int]) -> list[Axis]:
    return [Axis(*window[start : start + 6]) for start in range(0, len(window), 6)]


def _check_sites(sites: Tensor, batch: int, window: Sequence[int], beside: Tensor | None = None) -> None:
    check_tensor("indices", sites, ("N", len(window) // 6 + 1), dtypes=[torch.int32], beside=beside)
    check_range("the number of sites", sites.size(0), 0, MOST_ROWS)
    check_range("the number of spatial dimensions", len(window) // 6, 1, 6)
    check_range("batch_size", batch, 0, MOST_ROWS)
    for axis in _axes(window):
        for name, value in zip(Axis._fields, axis, strict=True):
            check_range(f"a window's {name}", value, int(name != "padding"), 2**30)
        check_range("the padded size of a grid", axis.coarse * axis.stride, 1, MOST_ROWS)
    check_range("the number of taps", math.prod(axis.taps for axis in _axes(window)), 1, 2**20)


class _Grids:
    """A window's numbers as tensors, with a first entry for the batch."""

    def __init__(self, batch: int, window: Sequence[int], device: torch.device) -> None:
        axes = [Axis(batch, batch, 1, 1, 0, 1), *_axes(window)]
        self.fine, self.coarse, _, self.stride, padding, dilation = torch.tensor(axes, device=device).T
        taps = torch.cartesian_prod(*(torch.arange(axis.taps, device=device) for axis in axes))
        self.shifts = (taps * dilation - padding)[:, None]

    def keys(self, sites: Tensor, sides: Tensor) -> Tensor:
        """Numbers that sort as the sites do; -1 outside the grid."""
        steps = nn.functional.pad(sides.flip(0).cumprod(0).flip(0)[1:], (0, 1), value=1)
        return torch.where(((sites >= 0) & (sites < sides)).all(-1), (sites * steps).sum(-1), -1)


class _ReachedSites(Op):
    name = "reached_sites"

    @staticmethod
    def reference(sites: Tensor, batch: int, window: Sequence[int], transposed: bool) -> Tensor:
        grids = _Grids(batch, window, sites.device)
        sites = sites[grids.keys(sites, grids.coarse if transposed else grids.fine) >= 0]
        if transposed:
            reached = (sites * grids.stride + grids.shifts).flatten(0, 1)
        else:
            corners = (sites - grids.shifts).flatten(0, 1)
            reached = corners[(corners % grids.stride == 0).all(1)] // grids.stride
        return (
            reached[grids.keys(reached, grids.fine if transposed else grids.coarse) >= 0].unique(dim=0).int()
        )

    @staticmethod
    def check(sites: Tensor, batch: int, window: Sequence[int], transposed: bool) -> None:
        _check_sites(sites, batch, window)

    @staticmethod
    def fake(sites: Tensor, *_: Any) -> Tensor:
        return sites.new_empty(torch.library.get_ctx().new_dynamic_size(), sites.size(1))

    @staticmethod
    def forward(kernels: Kernels, sites: Tensor, *rest: Any) -> Tensor:
        return kernels.reached_sites(sites.contiguous(), *rest)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        sites = torch.stack(torch.unravel_index(torch.randperm(84, device=device)[:30], (2, 6, 7)), 1).int()
        return sites, 2, [6, 3, 3, 2, 1, 1, 7, 5, 2, 1, 0, 2], False


class _JoinSites(Op):
    name = "join_sites"

    @staticmethod
    def reference(
        fine: Tensor, coarse: Tensor, batch: int, window: Sequence[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        grids = _Grids(batch, window, fine.device)
        known, input_rows = grids.keys(fine, grids.fine).sort(stable=True)
        own, rows = grids.keys(coarse, grids.coarse).sort(stable=True)
        wanted = grids.keys(coarse[rows] * grids.stride + grids.shifts, grids.fine)
        at = torch.searchsorted(known, wanted)
        is_first = own.diff(prepend=own.new_tensor([-1])) > 0
        is_found = is_first & (wanted >= 0) & (rows_or_zeros(known + 1, at) == wanted + 1)
        return torch.where(is_found, rows_or_zeros(input_rows, at), -1).int(), rows.int(), input_rows.int()

    @staticmethod
    def check(fine: Tensor, coarse: Tensor, batch: int, window: Sequence[int]) -> None:
        _check_sites(fine, batch, window)
        _check_sites(coarse, batch, window, fine)

    @staticmethod
    def fake(
        fine: Tensor, coarse: Tensor, batch: int, window: Sequence[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        table = fine.new_empty(math.prod(window[2::6]), coarse.size(0))
        return table, fine.new_empty(coarse.size(0)), fine.new_empty(fine.size(0))

    @staticmethod
    def forward(kernels: Kernels, fine: Tensor, coarse: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
        table, rows, input_rows = _JoinSites.fake(fine, coarse, *rest)
        kernels.join_sites(fine.contiguous(), coarse.contiguous(), *rest, table, input_rows, rows)
        return table, rows, input_rows

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        fine, *rest = _ReachedSites.example(device)
        return fine, _ReachedSites.reference(fine, *rest).flip(0), *rest[:2]


class _ReverseTable(Op):
    name = "reverse_table"

    @staticmethod
    def reference(table: Tensor, rows: Tensor, input_rows: Tensor) -> Tensor:
        by_row = table.new_full((len(table), len(input_rows) + 1), -1)
        return by_row.scatter_(1, table.long() + 1, rows.expand_as(table))[:, input_rows.long() + 1]

    @staticmethod
    def check(table: Tensor, rows: Tensor, input_rows: Tensor) -> None:
        check_table(table, table, rows, input_rows, "N")

    @staticmethod
    def fake(table: Tensor, rows: Tensor, input_rows: Tensor) -> Tensor:
        return table.new_empty(table.size(0), input_rows.size(0))

    @staticmethod
    def forward(kernels: Kernels, *pairs: Tensor) -> Tensor:
        table = _ReverseTable.fake(*pairs)
        kernels.reverse_table(*(each.contiguous() for each in pairs), table)
        return table

    example = staticmethod(example_pairs)


_reached_sites, _join_sites, _reverse_table = _ReachedSites(), _JoinSites(), _ReverseTable()
