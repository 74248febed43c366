"""A leaky ReLU at a higher sampling rate, as in StyleGAN3 (https://arxiv.org/abs/2106.12423)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_dtype, as_pair, check_tensor
from mmfoundation.ops.generative._rectifier import as_limit, biased, rectify, rectify_gradient, widened_bias
from mmfoundation.ops.generative._resampling import (
    as_pads,
    as_taps,
    check_filter,
    check_resampling,
    empty_maps,
    resample,
    resample_transposed,
    resampled_size,
)

__all__ = ["filtered_lrelu"]


def filtered_lrelu(
    input: Tensor,
    filter_up: Tensor | None = None,
    filter_down: Tensor | None = None,
    bias: Tensor | None = None,
    up: int = 1,
    down: int = 1,
    padding: int | Sequence[int] = 0,
    gain: float = 2**0.5,
    slope: float = 0.2,
    clamp: float | None = None,
    flip_filter: bool = False,
    use_custom_op: bool = True,
) -> Tensor:
    """Add a bias, upsample, apply a leaky ReLU, a gain and a clamp, and downsample.

    The kernels go tile by tile, so the upsampled maps are never whole. The backward pass computes them anew.

    Args:
        input: (N, C, H, W).
        filter_up: As the filter of `upfirdn2d`. Its result is multiplied by `up` squared.
        filter_down: Likewise, without that factor.
        bias: (C,), or None.
        up: The factor before the activation.
        down: The factor after it.
        padding: As in `upfirdn2d`. All of it comes before `filter_up`.
        gain: Multiplies the activation.
        slope: That of the activation below zero.
        clamp: The largest magnitude after the gain, or None for any.
        flip_filter: Whether to correlate rather than convolve.
        use_custom_op: False computes it in plain PyTorch.
    """
    rates = as_pair("up", up), as_pair("down", down), as_pads(padding), bool(flip_filter)
    args = input, filter_up, filter_down, bias, *rates, float(slope), float(gain), as_limit(clamp)
    is_learnt = getattr(filter_up, "requires_grad", False) or getattr(filter_down, "requires_grad", False)
    if use_custom_op and not (is_learnt and torch.is_grad_enabled()):
        return _filtered_lrelu(*args)
    _filtered_lrelu.check(*args)
    return _filtered_lrelu.reference(*args)


class _Call(NamedTuple):
    """The op's arguments, and those that its three steps get from them."""

    input: Tensor
    filter_up: Tensor | None
    filter_down: Tensor | None
    bias: Tensor | None
    up: Sequence[int]
    down: Sequence[int]
    pads: Sequence[int]
    flip: bool
    slope: float
    gain: float
    clamp: float

    @property
    def upsampling(self) -> tuple[Any, ...]:
        return self.filter_up, self.up, (1, 1), self.pads, self.flip, float(self.up[0] * self.up[1])

    @property
    def activation(self) -> tuple[Any, ...]:
        return None, 1, self.slope, self.gain, self.clamp

    @property
    def downsampling(self) -> tuple[Any, ...]:
        return self.filter_down, (1, 1), self.down, (0, 0, 0, 0), self.flip, 1.0

    @property
    def size(self) -> tuple[int, int]:
        return self.input.shape[3], self.input.shape[2]

    @property
    def upsampled_size(self) -> tuple[int, int]:
        return resampled_size(self.size, *self.upsampling[:4])


class _FilteredLeakyReLU(Op):
    name = "filtered_lrelu"
    differentiable = ("input", "bias")
    differentiable_backward = True

    @staticmethod
    def reference(
        input: Tensor,
        filter_up: Tensor | None,
        filter_down: Tensor | None,
        bias: Tensor | None,
        up: Sequence[int],
        down: Sequence[int],
        pads: Sequence[int],
        flip: bool,
        slope: float,
        gain: float,
        clamp: float,
    ) -> Tensor:
        call = _Call(input, filter_up, filter_down, bias, up, down, pads, flip, slope, gain, clamp)
        upsampled = resample.reference(biased(input, bias, 1), *call.upsampling)
        activated = rectify.reference(upsampled, *call.activation)
        return resample.reference(activated, *call.downsampling).to(input.dtype)

    onnx = reference

    @staticmethod
    def check(*args: Any) -> None:
        call = _Call(*args)
        check_tensor("input", call.input, ("N", "C", "H", "W"))
        check_filter("filter_up", call.filter_up, call.input)
        check_filter("filter_down", call.filter_down, call.input)
        rectify.check(call.input, call.bias, *call.activation[1:])
        check_resampling(call.size, *call.upsampling[:4])
        check_resampling(call.upsampled_size, *call.downsampling[:4])

    @staticmethod
    def fake(*args: Any) -> Tensor:
        call = _Call(*args)
        return empty_maps(call.input, resampled_size(call.upsampled_size, *call.downsampling[:4]))

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        input, filter_up, filter_down, bias, *options = args
        output = _FilteredLeakyReLU.fake(*args)
        if output.numel():
            filters = as_taps(filter_up, input), as_taps(filter_down, input)
            kernels.filtered_lrelu(input, *filters, widened_bias(bias, input), *options, output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], *args: Any
    ) -> tuple[Tensor, Tensor | None]:
        call = _Call(*args)
        with torch.no_grad():  # They only choose the slopes, at the precision that the forward pass had.
            upsampled = resample(biased(call.input, call.bias, 1), *call.upsampling)
        grad = resample_transposed(as_dtype(grad, upsampled.dtype), call.upsampled_size, *call.downsampling)
        grad = rectify_gradient(grad, upsampled, *call.activation)
        grad = resample_transposed(grad, call.size, *call.upsampling)
        grad_bias = grad.sum((0, 2, 3)).to(call.bias.dtype) if call.bias is not None and needed[1] else None
        return as_dtype(grad, call.input.dtype), grad_bias

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        tensors = [torch.randn(shape, device=device) for shape in [(2, 3, 5, 6), (6,), (3, 4), (3,)]]
        return *tensors, [2, 2], [2, 2], [4, 3, 5, 2], False, 0.25, 0.5, 4.0


_filtered_lrelu = _FilteredLeakyReLU()
