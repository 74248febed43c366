"""3 x 3 convolution with a quarter of the multiplications. `csrc/ops/fast/winograd.h` has the method."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import grad as gradients

from mmfoundation.fast._relayout import channels_last
from mmfoundation.ops._native import OWN

__all__ = ["convolve", "pays"]

_CHANNEL_STEP, _FEWEST_CHANNELS = 8, 32
_TILE = 4
_FEWEST_TILES = 24  # Below that, transforming the filters costs more than is saved.


def pays(conv: Any, x: Tensor, weight: Tensor) -> bool:
    filters, channels, *window = weight.shape
    count, _, height, width = x.shape
    tiles = math.ceil(height / _TILE) * math.ceil(width / _TILE)
    return (
        window == [3, 3]
        and conv.stride == conv.padding == conv.dilation == (1, 1)
        and channels == x.size(1)
        and channels % _CHANNEL_STEP == filters % _CHANNEL_STEP == 0
        and min(channels, filters) >= _FEWEST_CHANNELS
        and count * tiles >= _FEWEST_TILES
        and height * width >= tiles * _TILE**2 / 2  # The tiles do not lie mostly outside.
        and OWN.for_device("cpu") is not None
    )


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv2d(x, weight, bias, padding=1)` of channels-last maps that suit it."""
    return _Winograd.apply(x, weight, bias)


def _kernels(weight: Tensor) -> Any:
    widest: Any = OWN.for_device("cpu")
    return widest.for_width(math.gcd(*weight.shape[:2]))


def _run(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    shape = len(x), len(weight), *x.shape[2:]
    output = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=torch.channels_last)
    _kernels(weight).winograd(x, weight, None if bias is None else bias.contiguous(), output)
    return output


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _run(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), grad = ctx.saved_tensors, channels_last(grad)
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        return (
            convolve(grad, weight.flip(2, 3).transpose(0, 1), None) if needs_x else None,
            _weight_gradient(x, weight, grad) if needs_weight else None,
            grad.sum((0, 2, 3)) if needs_bias else None,
        )


def _weight_gradient(x: Tensor, weight: Tensor, grad: Tensor) -> Tensor:
    if torch.is_grad_enabled():  # A second derivative will be taken.
        return gradients.conv2d_weight(x, weight.shape, grad, padding=1)
    _kernels(weight).winograd_weight_gradient(x, grad, result := torch.empty_like(weight))
    return result
