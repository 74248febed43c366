"""The one op behind every IoU of rotated boxes and polygons, and the reading of their rows."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_choice, check_tensor
from mmfoundation.ops.rotated._polygons import (
    convex_hulls,
    fraction,
    near_pairs,
    quadrilaterals,
    rectangles,
    shared_area,
    widened,
)

__all__ = [
    "AREA",
    "IOU",
    "as_rotated",
    "as_rows",
    "check_rows",
    "example_boxes",
    "measure_of",
    "polygon_overlaps",
]

IOU, IOF, AREA = range(3)
_READERS = {5: rectangles, 8: quadrilaterals, 18: convex_hulls}  # By the length of a row.


def measure_of(mode: str) -> int:
    check_choice("mode", mode, ("iou", "iof"))
    return IOU if mode == "iou" else IOF


def as_rows(name: str, rows: Tensor, length: int, beside: Tensor | None = None) -> Tensor:
    """Checked and detached (N, length) rows. An empty list may have any shape, as `torch.tensor([])` has."""
    if isinstance(rows, Tensor) and rows.dim() and rows.size(0) == 0:
        rows = rows.reshape(0, length)
    check_tensor(name, rows, ("N", length), beside=beside)
    return rows.detach() if rows.requires_grad else rows


def as_rotated(name: str, boxes: Tensor, clockwise: bool, beside: Tensor | None = None) -> Tensor:
    """`as_rows` for rotated boxes, with clockwise angles and without further columns, such as scores."""
    if isinstance(boxes, Tensor) and boxes.dim() == 2 and boxes.size(1) > 5:
        boxes = boxes[:, :5]
    boxes = as_rows(name, boxes, 5, beside)
    return boxes if clockwise else torch.cat([boxes[:, :4], -boxes[:, 4:]], 1)


def check_rows(name: str, rows: Tensor, lengths: tuple[int, ...]) -> None:
    check_tensor(name, rows, ("N", "D"))
    check_choice(f"the length of a row of {name}", rows.size(1), lengths)


def example_boxes(count: int, device: torch.device, extent: float = 30) -> Tensor:
    """Rotated boxes, of which some overlap."""
    x, y, width, height, angle = torch.rand(5, count, device=device)
    return torch.stack([extent * x, extent * y, 4 + 12 * width, 4 + 12 * height, 7 * angle], 1)


class _PolygonOverlaps(Op):
    """Rows are rotated boxes (5) or corners (8). Nine points (18) stand for their hull, and meet corners."""

    name = "polygon_overlaps"

    @staticmethod
    def reference(first: Tensor, second: Tensor, measure: int, aligned: bool) -> Tensor:
        rows, columns = (_READERS[each.size(1)](each) for each in (first, second))

        def measured(a: Any, b: Any) -> Tensor:
            shared = shared_area(a, b)
            if measure == AREA:
                return shared
            return fraction(shared, a.areas if measure == IOF else a.areas + b.areas - shared)

        if aligned:
            return measured(rows, columns).to(first.dtype)
        output = widened(first).new_zeros(len(first), len(second))
        for i, j in near_pairs(rows, columns):
            output[i, j] = measured(rows.at(i), columns.at(j))
        return output.to(first.dtype)

    @staticmethod
    def check(first: Tensor, second: Tensor, measure: int, aligned: bool) -> None:
        check_rows("the first list", first, (5, 8) if aligned else (5, 8, 18))
        shape = first.size(0) if aligned else "M", min(first.size(1), 8)
        check_tensor("the second list", second, shape, beside=first)

    @staticmethod
    def fake(first: Tensor, second: Tensor, measure: int, aligned: bool) -> Tensor:
        return first.new_empty((first.size(0),) if aligned else (first.size(0), second.size(0)))

    @staticmethod
    def forward(kernels: Kernels, first: Tensor, second: Tensor, measure: int, aligned: bool) -> Tensor:
        output = _PolygonOverlaps.fake(first, second, measure, aligned)
        kernels.polygon_overlaps(first.contiguous(), second.contiguous(), measure, output)
        return output

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return example_boxes(40, device), example_boxes(70, device), IOU, False


polygon_overlaps = _PolygonOverlaps()
