"""The fastest way to run an `nn.Conv2d` on the CPU, with a frozen norm folded into it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.utils.fusion import folded_weights
from mmfoundation.fast import _winograd
from mmfoundation.fast._relayout import channels_last, contiguous, is_plain_maps

__all__ = ["convolve", "folding_pays", "suits"]

_LARGE = 1 << 16  # Elements.
_FEW = 0.2  # Outputs for each weight.


def suits(module: Any, x: Any) -> bool:
    """Whether this is a plain float32 convolution of plain maps."""
    kind = type(module)
    return (
        isinstance(module, nn.Conv2d)
        and kind.forward is nn.Conv2d.forward
        and kind._conv_forward is nn.Conv2d._conv_forward
        and is_plain_maps(x)
        and x.size(1) == module.in_channels
        and module.padding_mode == "zeros"
        and type(weight := module._parameters.get("weight")) is nn.Parameter
        and weight.is_cpu
        and weight.numel() > 0
        and weight.dtype is torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def folding_pays(conv: Any, x: Tensor) -> bool:
    """A fold passes over the weights, and a norm over the output.

    Folded weights are not kept between calls, since a write through `.data`, as EMA's, leaves no trace.
    """
    return _outputs_for_each_weight(conv, x) > 1


def _outputs_for_each_weight(conv: Any, x: Tensor) -> float:
    pixels = x.numel() / (conv.in_channels * conv.stride[0] * conv.stride[1])
    return pixels * conv.out_channels / conv.weight.numel()


def convolve(conv: Any, norm: nn.Module | None, x: Tensor, any_layout: bool) -> Tensor:
    """`norm(conv(x))`. With `any_layout` the result is channels-last."""
    weight, bias = (conv.weight, conv.bias) if norm is None else folded_weights(conv, norm)
    if _winograd.pays(conv, x, weight):
        output = _winograd.convolve(channels_last(x), weight, bias)
        is_as_torchs = any_layout or not (x.is_contiguous() and weight.is_contiguous())
        return output if is_as_torchs else contiguous(output)
    settings = conv.stride, conv.padding, conv.dilation, conv.groups
    if not any_layout:
        return F.conv2d(x, weight, bias, *settings)
    outputs = _outputs_for_each_weight(conv, x)
    if outputs < _FEW and (conv.kernel_size, conv.stride) != ((1, 1), (1, 1)):
        # Torch would reorder the weights too, which takes longer than reordering such small maps twice.
        return channels_last(F.conv2d(contiguous(x), weight, bias, *settings))
    x = channels_last(x)
    if outputs > _FEW and _is_large_product(conv, x):
        return torch.mkldnn_convolution(
            x, weight, bias, conv.padding, conv.stride, conv.dilation, conv.groups
        )
    return F.conv2d(x, weight, bias, *settings)


def _is_large_product(conv: Any, x: Tensor) -> bool:
    """On one thread torch gives a 1 x 1 convolution to BLAS, which can take 1.7 times as long as oneDNN."""
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    return has_onednn and conv.kernel_size == (1, 1) and conv.padding == (0, 0) and x.numel() >= _LARGE
