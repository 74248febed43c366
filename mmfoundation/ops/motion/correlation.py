"""The cost volume of FlowNet and PWC-Net."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    as_dtype,
    as_pair,
    check_range,
    check_tensor,
    widened_like,
)

__all__ = ["Correlation", "correlate"]

_LONGEST = 1 << 12  # Of a reach or a step.


def correlate(
    input1: Tensor,
    input2: Tensor,
    kernel_size: int | Sequence[int] = 1,
    max_displacement: int = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    dilation_patch: int | Sequence[int] = 1,
) -> Tensor:
    """Multiply each pixel of one map with the pixels around it in another, and sum over the channels.

    Args:
        input1: (N, C, H, W) features.
        input2: The same shape. Zeros surround it.
        kernel_size: The products are also summed over a window of this size. `stride`, `padding` and
            `dilation` place the window as they would a convolution's. Nothing is averaged.
        max_displacement: How many steps `input2` is displaced, at most, in each direction.
        dilation_patch: The pixels in such a step.

    Returns:
        (N, S, S, H', W') with S = 2 * max_displacement + 1. With the default window, `[n, i, j, y, x]` joins
        the pixel (y, x) of `input1` and the one i - max_displacement steps below and j - max_displacement
        steps to the right of it in `input2`.
    """
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    pairs = [as_pair(name, value) for name, value in window.items()]
    for name, pair in zip(window, pairs, strict=True):
        check_range(name, min(pair), 0 if name == "padding" else 1, _LONGEST)
    volume = _correlation(input1, input2, max_displacement, *as_pair("dilation_patch", dilation_patch))
    for dim, settings in zip((3, 4), zip(*pairs, strict=True), strict=True):
        volume = _window_sums(volume, dim, *settings)
    return volume


class Correlation(nn.Module):
    """`correlate` as a layer."""

    def __init__(
        self,
        kernel_size: int | Sequence[int] = 1,
        max_displacement: int = 1,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        dilation_patch: int | Sequence[int] = 1,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.max_displacement = max_displacement
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.dilation_patch = dilation_patch

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        window = self.stride, self.padding, self.dilation
        return correlate(
            input1, input2, self.kernel_size, self.max_displacement, *window, self.dilation_patch
        )

    def extra_repr(self) -> str:
        names = "kernel_size", "max_displacement", "stride", "padding", "dilation", "dilation_patch"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _window_sums(volume: Tensor, dim: int, size: int, stride: int, padding: int, dilation: int) -> Tensor:
    """Along one axis. Windows overlap, so summing the volume spares computing a product for each of them."""
    if (size, stride, padding) == (1, 1, 0):
        return volume
    extent = (size - 1) * dilation + 1
    if extent > (room := volume.size(dim) + 2 * padding):
        raise ValueError(f"the window must fit the padded input, but spans {extent} of {room} pixels")
    padded = functional.pad(volume, (0, 0) * (4 - dim) + (padding, padding))
    return padded.unfold(dim, extent, stride)[..., ::dilation].sum(-1, dtype=volume.dtype)


class _Correlation(Op):
    name = "correlation"
    differentiable = ("input1", "input2")

    @staticmethod
    def reference(input1: Tensor, input2: Tensor, reach: int, step_y: int, step_x: int) -> Tensor:
        (height, width), side = input1.shape[2:], 2 * reach + 1
        first = widened_like(input1, input1)
        second = functional.pad(widened_like(input2, input1), [reach * step_x] * 2 + [reach * step_y] * 2)
        planes = [
            (first * second.narrow(2, i * step_y, height).narrow(3, j * step_x, width)).sum(1)
            for i in range(side)
            for j in range(side)
        ]
        return torch.stack(planes, 1).unflatten(1, (side, side)).to(input1.dtype, copy=True)

    @staticmethod
    def check(input1: Tensor, input2: Tensor, reach: int, step_y: int, step_x: int) -> None:
        check_tensor("input1", input1, ("N", "C", "H", "W"))
        check_tensor("input2", input2, input1.shape, beside=input1)
        check_range("max_displacement", reach, 0, _LONGEST)
        for step in step_y, step_x:
            check_range("dilation_patch", step, 1, _LONGEST)

    @staticmethod
    def fake(input1: Tensor, input2: Tensor, reach: int, *_: int) -> Tensor:
        return input1.new_empty(input1.shape[0], 2 * reach + 1, 2 * reach + 1, *input1.shape[2:])

    @staticmethod
    def forward(kernels: Kernels, input1: Tensor, input2: Tensor, *patch: int) -> Tensor:
        first, second = widened_like(input1, input1), widened_like(input2, input1)
        volume = _Correlation.fake(first, second, *patch)
        kernels.correlation(first, second, *patch, volume.flatten(1, 2))
        return as_dtype(volume, input1.dtype)

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input1: Tensor, input2: Tensor, *patch: int
    ) -> tuple[Tensor | None, Tensor | None]:
        planes = widened_like(grad, input1).flatten(1, 2)

        def gradient(own: Tensor, other: Tensor, of_second: bool) -> Tensor:
            result = planes.new_empty(own.shape)
            kernels.correlation_backward(planes, widened_like(other, input1), *patch, of_second, result)
            return as_dtype(result, own.dtype)

        return (
            gradient(input1, input2, False) if needed[0] else None,
            gradient(input2, input1, True) if needed[1] else None,
        )

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return *torch.randn(2, 2, 10, 6, 19, device=device), 1, 1, 2


_correlation = _Correlation()
