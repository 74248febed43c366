"""BorderAlign: the largest sample along each of the four sides of each box."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._bilinear import sample_clamped
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    check_range,
    check_tensor,
    empty_gradient,
    widened_like,
)
from mmfoundation.ops.rois._regions import check_maps

__all__ = ["BorderAlign", "border_align"]


def border_align(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
    """Take the maximum of bilinear samples along each side of each box, as in BorderDet.

    Args:
        input: (N, 4 C, H, W) feature maps: C for the top, then the left, bottom and right. Only they
            get a gradient.
        boxes: (N, B, 4) rows of x1, y1, x2, y2, in which pixel i lies at position i. A box that is not
            finite raises ValueError; on CUDA it gives zeros, since checking would wait for the device.
        pool_size: The number of steps along a side. There is one sample more, so both ends have one.

    Returns:
        (N, C, B, 4) in the dtype of `input`, with the sides in the same order.
    """
    return _border_align(input, boxes, operator.index(pool_size))


class BorderAlign(nn.Module):
    """`border_align` as a layer."""

    def __init__(self, pool_size: int) -> None:
        super().__init__()
        self.pool_size = pool_size

    def forward(self, input: Tensor, boxes: Tensor) -> Tensor:
        return border_align(input, boxes, self.pool_size)

    def extra_repr(self) -> str:
        return f"pool_size={self.pool_size}"


def _walk(start: Tensor, stop: Tensor, steps: int) -> Tensor:
    """(..., steps + 1) positions. The steps are added up one by one, as the kernels do."""
    step, positions = (stop - start) / start.new_tensor(steps), [start]
    for _ in range(steps):
        positions.append(positions[-1] + step)
    return torch.stack(positions, -1)


class _BorderAlign(Op):
    name = "border_align"
    differentiable = ("input",)
    atomic_backward = True

    @staticmethod
    def reference(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        boxes = boxes.detach().to(maps.dtype)
        x1, y1, x2, y2 = boxes.where(boxes.isfinite().all(2, keepdim=True), torch.nan).unbind(2)
        sides = [(y1, y1, x1, x2), (y1, y2, x1, x1), (y2, y2, x2, x1), (y2, y1, x2, x2)]
        pooled = [
            sample_clamped(side, _walk(y, last_y, pool_size), _walk(x, last_x, pool_size)).max(3).values
            for side, (y, last_y, x, last_x) in zip(maps.tensor_split(4, 1), sides, strict=True)
        ]
        return torch.stack(pooled, 3).to(input.dtype)

    @staticmethod
    def check(input: Tensor, boxes: Tensor, pool_size: int) -> None:
        check_maps(input)
        if input.size(1) % 4:
            raise ValueError(f"the channels of input must be a multiple of 4, but got {input.size(1)}")
        check_tensor("boxes", boxes, (input.size(0), "B", 4), beside=input)
        check_range("the number of boxes in an image", boxes.size(1), 0, 2**31 - 1)
        check_range("pool_size", pool_size, 1, 1 << 16)

    @staticmethod
    def fake(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
        return input.new_empty((input.size(0), input.size(1) // 4, boxes.size(1), 4))

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
        output = _BorderAlign.fake(input, boxes, pool_size)
        kernels.border_align(input, widened_like(boxes, input), pool_size, output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, boxes: Tensor, pool_size: int
    ) -> tuple[Tensor]:
        grad_input = empty_gradient(input)
        kernels.border_align_backward(
            grad.contiguous(), input, widened_like(boxes, input), pool_size, grad_input
        )
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        corners = 8 * torch.rand(2, 11, 2, device=device) - 1.5
        boxes = torch.cat([corners, corners + 4 * torch.rand_like(corners)], 2)
        return torch.randn(2, 80, 6, 7, device=device), boxes, 3


_border_align = _BorderAlign()
