"""Overlaps of axis-aligned boxes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import accumulation_dtype, check_choice, check_tensor

__all__ = ["bbox_overlaps"]


def bbox_overlaps(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, offset: int = 0
) -> Tensor:
    """How much boxes overlap. Both lists get gradients.

    The geometry is computed in at least float32. An infinite box overlaps nothing, except as the second box
    of an IoF. An empty list may have any shape whose first size is 0.

    The gradients are deterministic. Pairs that are apart or only touch get none. Where two edges coincide
    they share the slope, so the gradient of equal boxes is zero.

    Args:
        bboxes1: (N, 4) rows of x1, y1, x2, y2. A box that is empty, inverted or NaN overlaps nothing.
        bboxes2: (M, 4), in any floating dtype.
        mode: "iou" divides the intersection by the union, and "iof" by the area of the first box.
        aligned: Whether to pair each box only with the one in the same row. N must then equal M.
        offset: 1 if x2 and y2 name the last pixel inside a box, and 0 if they lie on its edge.

    Returns:
        (N, M), or (N,) if `aligned`, in the dtype of `bboxes1`.
    """
    check_choice("mode", mode, ("iou", "iof"))
    check_choice("offset", offset, (0, 1))
    return _bbox_overlaps(_as_boxes(bboxes1), _as_boxes(bboxes2), mode == "iof", bool(aligned), int(offset))


def _as_boxes(boxes: Tensor) -> Tensor:
    """An empty list of boxes often has another shape, such as that of `torch.tensor([])`."""
    return boxes.reshape(0, 4) if isinstance(boxes, Tensor) and boxes.dim() and boxes.size(0) == 0 else boxes


def _ratio(first: Tensor, second: Tensor, over_first: bool, offset: int) -> Tensor:
    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low + offset).clamp(min=0).unbind(-1)
        return width * height

    (low1, high1), (low2, high2) = first.split(2, -1), second.split(2, -1)
    shared = area(low1.maximum(low2), high1.minimum(high2))
    return shared / (area(low1, high1) if over_first else area(low1, high1) + area(low2, high2) - shared)


def _for_kernels(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    dtype = accumulation_dtype(first)
    return first.to(dtype).contiguous(), second.to(dtype).contiguous()


class _BboxOverlaps(Op):
    name = "bbox_overlaps"
    differentiable = ("bboxes1", "bboxes2")

    @staticmethod
    def reference(bboxes1: Tensor, bboxes2: Tensor, over_first: bool, aligned: bool, offset: int) -> Tensor:
        first, second = _for_kernels(bboxes1, bboxes2)
        first = first if aligned else first[:, None]
        meets = _ratio(first.detach(), second.detach(), over_first, offset) > 0
        # Other pairs become unit boxes, so that no NaN of theirs reaches a gradient.
        unit = torch.arange(4, device=first.device) // 2
        first, second = (boxes.where(meets[..., None], unit) for boxes in (first, second))
        return _ratio(first, second, over_first, offset).where(meets, 0).to(bboxes1.dtype)

    @staticmethod
    def check(bboxes1: Tensor, bboxes2: Tensor, over_first: bool, aligned: bool, offset: int) -> None:
        check_tensor("bboxes1", bboxes1, ("N", 4))
        check_tensor("bboxes2", bboxes2, (bboxes1.size(0) if aligned else "M", 4), beside=bboxes1)

    @staticmethod
    def fake(bboxes1: Tensor, bboxes2: Tensor, over_first: bool, aligned: bool, offset: int) -> Tensor:
        return bboxes1.new_empty((bboxes1.size(0),) if aligned else (bboxes1.size(0), bboxes2.size(0)))

    @staticmethod
    def forward(
        kernels: Kernels, bboxes1: Tensor, bboxes2: Tensor, over_first: bool, aligned: bool, offset: int
    ) -> Tensor:
        output = _BboxOverlaps.fake(bboxes1, bboxes2, over_first, aligned, offset)
        kernels.bbox_overlaps(*_for_kernels(bboxes1, bboxes2), over_first, offset, output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        bboxes1: Tensor,
        bboxes2: Tensor,
        over_first: bool,
        aligned: bool,
        offset: int,
    ) -> list[Tensor | None]:
        grad, boxes = grad.contiguous(), _for_kernels(bboxes1, bboxes2)

        def gradient(side: int) -> Tensor:
            result = torch.empty_like(boxes[side])
            kernels.bbox_overlaps_backward(grad, *boxes, over_first, offset, side == 0, result)
            return result.to((bboxes1, bboxes2)[side].dtype)

        return [gradient(side) if need else None for side, need in enumerate(needed)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        corners = 10 * torch.rand(30, 4, device=device)
        corners[:, 2:] += corners[:, :2] + 1
        return corners[:11].clone(), corners[11:].clone(), False, False, 0


_bbox_overlaps = _BboxOverlaps()
