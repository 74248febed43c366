"""A bias, a leaky ReLU, a gain and a clamp as one op, and its gradient as another."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    as_dtype,
    check_range,
    check_tensor,
    empty_gradient,
    gradient_format,
    widened_like,
)

__all__ = ["as_limit", "biased", "clamped", "rectify", "rectify_gradient", "widened_bias"]


def as_limit(clamp: float | None) -> float:
    return math.inf if clamp is None else float(clamp)


def clamped(values: Tensor, limit: float) -> Tensor:
    return values if limit == math.inf else values.clamp(-limit, limit)


def biased(input: Tensor, bias: Tensor | None, dim: int) -> Tensor:
    """The sum, in at least float32."""
    wide = input.to(accumulation_dtype(input))
    if bias is None:
        return wide
    return wide + bias.to(wide.dtype).reshape([bias.shape[0]] + [1] * (input.ndim - 1 - dim % input.ndim))


def widened_bias(bias: Tensor | None, input: Tensor) -> Tensor | None:
    """A bias as the kernels take it."""
    return None if bias is None else widened_like(bias, input)


def _run_kernel(
    kernels: Kernels, grad: Tensor | None, input: Tensor, bias: Tensor | None, dim: int, *curve: float
) -> Tensor:
    output, layout, count = empty_gradient(input), gradient_format(input), input.numel()

    def in_memory_order(tensor: Tensor) -> Tensor:
        return tensor.contiguous(memory_format=layout).as_strided((count,), (1,))

    if count:
        grad = None if grad is None else in_memory_order(grad)
        run = count if bias is None or len(bias) == 1 else output.stride(dim)
        bias = widened_bias(bias, input)
        kernels.bias_lrelu(grad, in_memory_order(input), bias, run, *curve, in_memory_order(output))
    return output


class _Rectify(Op):
    name = "bias_lrelu"
    differentiable = ("input", "bias")
    differentiable_backward = True

    @staticmethod
    def reference(
        input: Tensor, bias: Tensor | None, dim: int, slope: float, gain: float, clamp: float
    ) -> Tensor:
        sums = biased(input, bias, dim)
        output = clamped(gain * (F.leaky_relu(sums, slope) if slope else sums.relu()), clamp)
        return output.to(input.dtype).contiguous(memory_format=gradient_format(input))

    onnx = reference

    @staticmethod
    def check(input: Tensor, bias: Tensor | None, dim: int, slope: float, gain: float, clamp: float) -> None:
        check_tensor("input", input, ("size",) * getattr(input, "ndim", 0))
        check_range("clamp", clamp, 0, math.inf)
        if bias is not None:
            if not -input.ndim <= dim < input.ndim:
                raise ValueError(f"input must have a dimension {dim}, but has the shape {tuple(input.shape)}")
            check_tensor("bias", bias, (input.shape[dim],), beside=input)

    @staticmethod
    def fake(input: Tensor, *_: Any) -> Tensor:
        return empty_gradient(input)

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        return _run_kernel(kernels, None, *args)

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        input: Tensor,
        bias: Tensor | None,
        dim: int,
        *curve: float,
    ) -> tuple[Tensor, Tensor | None]:
        grad = rectify_gradient(grad, input, bias, dim, *curve)
        if bias is None or not needed[1]:
            return grad, None
        others = [each for each in range(grad.ndim) if each != dim % grad.ndim]
        dtype = torch.promote_types(grad.dtype, bias.dtype)
        return grad, as_dtype(grad.sum(others, dtype=dtype) if others else grad.clone(), bias.dtype)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 3, 5, 7, device=device), torch.randn(3, device=device), 1, 0.25, 1.5, 2.0


class _RectifyGradient(Op):
    """`grad` times the slope at each input. That is piecewise constant, so this op is its own gradient."""

    name = "bias_lrelu_gradient"
    differentiable = ("grad",)
    differentiable_backward = True

    @staticmethod
    def reference(
        grad: Tensor, input: Tensor, bias: Tensor | None, dim: int, slope: float, gain: float, clamp: float
    ) -> Tensor:
        sums = biased(input, bias, dim).detach()
        slopes = torch.full_like(sums, gain).masked_fill(~(sums > 0), gain * slope)
        output = (grad * slopes).masked_fill((sums * slopes).abs() > clamp, 0)
        return output.to(input.dtype).contiguous(memory_format=gradient_format(input))

    @staticmethod
    def check(grad: Tensor, input: Tensor, *options: Any) -> None:
        _Rectify.check(input, *options)
        check_tensor("grad", grad, input.shape, dtypes=(input.dtype,), beside=input)

    @staticmethod
    def fake(grad: Tensor, input: Tensor, *_: Any) -> Tensor:
        return empty_gradient(input)

    forward = staticmethod(_run_kernel)

    def saved(self, *args: Any) -> tuple[Any, ...]:
        return args[1], *args[1:]  # The op is linear in `grad`, so the input can stand in for it.

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], _: Tensor, *args: Any
    ) -> tuple[Tensor]:
        return (rectify_gradient(grad, *args),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        input, *options = _Rectify.example(device)
        return torch.randn_like(input), input, *options


rectify = _Rectify()
rectify_gradient = _RectifyGradient()
