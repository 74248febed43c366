"""Corner pooling, as in CornerNet."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    check_choice,
    check_tensor,
    empty_gradient,
    gradient_format,
)
from mmfoundation.ops.layers import _onnx

__all__ = ["CornerPool"]

# The dimension, and whether the maximum runs from its end.
_SWEEPS = {"top": (2, True), "bottom": (2, False), "left": (3, True), "right": (3, False)}


class CornerPool(nn.Module):
    """A running maximum over (N, C, H, W) maps, towards the side `mode`: "top", "bottom", "left" or "right".

    With "top", each pixel becomes the largest of itself and all those below it.

    As in `torch.cummax`, NaN spreads, and of equal values the one met last gets the gradient. It is
    deterministic, keeps a channels-last layout, and stores no indices for the backward pass.
    """

    def __init__(self, mode: str) -> None:
        super().__init__()
        check_choice("mode", mode, tuple(_SWEEPS))
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        return _corner_pool(x, *_SWEEPS[self.mode])

    def extra_repr(self) -> str:
        return f"mode={self.mode}"


def _laid_out_as(model: Tensor, tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=gradient_format(model))


class _CornerPool(Op):
    name = "corner_pool"
    differentiable = ("x",)
    onnx = staticmethod(_onnx.corner_pool)

    @staticmethod
    def reference(x: Tensor, dim: int, reverse: bool) -> Tensor:
        flipped = [dim] if reverse else []
        maxima = x.to(accumulation_dtype(x)).flip(flipped).cummax(dim).values.flip(flipped)
        return _laid_out_as(x, maxima.to(x.dtype))

    @staticmethod
    def check(x: Tensor, dim: int, reverse: bool) -> None:
        check_tensor("x", x, ("N", "C", "H", "W"))
        check_choice("dim", dim, (2, 3))

    @staticmethod
    def fake(x: Tensor, *_: Any) -> Tensor:
        return empty_gradient(x)

    @staticmethod
    def forward(kernels: Kernels, x: Tensor, dim: int, reverse: bool) -> Tensor:
        output = empty_gradient(x)
        if x.numel():
            kernels.corner_pool(_laid_out_as(x, x), dim, reverse, output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], x: Tensor, dim: int, reverse: bool
    ) -> tuple[Tensor]:
        grad_x = empty_gradient(x)
        if x.numel():
            kernels.corner_pool_backward(_laid_out_as(x, grad), _laid_out_as(x, x), dim, reverse, grad_x)
        return (grad_x,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 3, 7, 16, device=device), 3, True


_corner_pool = _CornerPool()
