"""The IoU of pairs of rotated boxes, with gradients, for losses."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.rotated._polygon_overlaps import check_rows, example_boxes
from mmfoundation.ops.rotated._polygons import (
    Polygons,
    fraction,
    rectangles,
    shared_area,
    shared_depth,
    widened,
)

__all__ = ["diff_iou_rotated_2d", "diff_iou_rotated_3d"]


def diff_iou_rotated_2d(box1: Tensor, box2: Tensor) -> Tensor:
    """The IoU of each pair of rotated boxes. Both get gradients.

    Pairs that are apart or only touch get none. Where edges coincide, the gradient is the mean of those on
    either side, so equal boxes are at rest.

    The gradients are deterministic on CUDA too.

    Args:
        box1: (..., 5) rows of x, y, width, height and angle, as in `box_iou_rotated`.
        box2: The same shape, in any floating dtype.

    Returns:
        (...), in the dtype of `box1`.
    """
    return _paired(("box1", "box2"), box1, box2, 5)


def diff_iou_rotated_3d(box3d1: Tensor, box3d2: Tensor) -> Tensor:
    """`diff_iou_rotated_2d` for (..., 7) rows: the centre's x, y and z, three sides, and an angle about z."""
    return _paired(("box3d1", "box3d2"), box3d1, box3d2, 7)


def _paired(names: tuple[str, str], first: Tensor, second: Tensor, length: int) -> Tensor:
    leading = first.shape[:-1] if isinstance(first, Tensor) else ()
    check_tensor(names[0], first, (*leading, length))
    check_tensor(names[1], second, (*leading, length), beside=first)
    return _diff_iou_rotated(first.reshape(-1, length), second.reshape(-1, length)).reshape(leading)


def _prisms(boxes: Tensor) -> tuple[Polygons, Tensor, Tensor]:
    """Footprints, heights of the centres, and depths. A box in 2D has a depth of 1."""
    if boxes.size(1) == 5:
        bases = rectangles(boxes)
        return bases, torch.zeros_like(bases.areas), torch.ones_like(bases.areas)
    upright = widened(boxes[:, 2::3])
    z, depth = upright.where(upright.isfinite().all(1, keepdim=True), 0).unbind(1)
    return rectangles(boxes[:, [0, 1, 3, 4, 6]]), z, depth


class _DiffIoURotated(Op):
    name = "diff_iou_rotated"
    differentiable = ("first", "second")

    @staticmethod
    def reference(first: Tensor, second: Tensor) -> Tensor:
        (a, z1, depth1), (b, z2, depth2) = _prisms(first), _prisms(second)
        shared = shared_area(a, b) * shared_depth(z1, depth1, z2, depth2)
        return fraction(shared, a.areas * depth1 + b.areas * depth2 - shared).to(first.dtype)

    @staticmethod
    def check(first: Tensor, second: Tensor) -> None:
        check_rows("the first list", first, (5, 7))
        check_tensor("the second list", second, first.shape, beside=first)

    @staticmethod
    def fake(first: Tensor, second: Tensor) -> Tensor:
        return first.new_empty(first.size(0))

    @staticmethod
    def forward(kernels: Kernels, first: Tensor, second: Tensor) -> Tensor:
        output = _DiffIoURotated.fake(first, second)
        kernels.diff_iou_rotated(first.contiguous(), second.contiguous(), output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], *boxes: Tensor
    ) -> list[Tensor | None]:
        grads = [
            each.new_empty(each.shape) if need else None for each, need in zip(boxes, needed, strict=True)
        ]
        kernels.diff_iou_rotated_backward(grad.contiguous(), *(each.contiguous() for each in boxes), *grads)
        return grads

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        flat, upright = example_boxes(40, device, 15), 1 + torch.rand(40, 2, device=device)
        boxes = torch.cat([flat, upright], 1)[:, [0, 1, 5, 2, 3, 6, 4]]
        return boxes[:20].clone(), boxes[20:].clone()


_diff_iou_rotated = _DiffIoURotated()
