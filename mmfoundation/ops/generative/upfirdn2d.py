"""Upsample, filter and downsample in one step, as in StyleGAN2 (https://arxiv.org/abs/1912.04958)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmfoundation.ops._tensors import as_pair, check_tensor
from mmfoundation.ops.generative._resampling import as_pads, check_filter, filter_size, resample

__all__ = ["downsample2d", "filter2d", "upfirdn2d", "upsample2d"]


def upfirdn2d(
    input: Tensor,
    filter: Tensor | None,
    up: int | Sequence[int] = 1,
    down: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """Put `up - 1` zeros after each pixel, pad, convolve each channel, and keep every `down`-th pixel.

    Args:
        input: (N, C, H, W).
        filter: (height, width), or (taps,) to apply along both axes, or None for none. It is not normalised.
            One that requires a gradient gets it, through plain PyTorch.
        up: One factor, or (x, y).
        down: Likewise.
        padding: Zeros around the upsampled maps: one number, (x, y), or (left, right, top, bottom).
            A negative number crops.
        flip_filter: Whether to correlate, as `conv2d` does, rather than convolve.
        gain: Multiplies the result.
        use_custom_op: False computes it in plain PyTorch.

    Returns:
        (N, C, H', W'), where W' = (W * up + left + right - width) // down + 1, and H' likewise.
    """
    factors = as_pair("up", up), as_pair("down", down)
    args = input, filter, *factors, as_pads(padding), bool(flip_filter), float(gain)
    if use_custom_op and not (getattr(filter, "requires_grad", False) and torch.is_grad_enabled()):
        return resample(*args)
    resample.check(*args)
    return resample.reference(*args)


def filter2d(
    input: Tensor,
    filter: Tensor | None,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` that keeps the size of the maps. `padding` adds to it."""
    return downsample2d(input, filter, 1, padding, flip_filter, gain, use_custom_op)


def upsample2d(
    input: Tensor,
    filter: Tensor | None,
    up: int | Sequence[int] = 2,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` to `up` times the size, plus `padding`. A filter that sums to one keeps the brightness."""
    up = as_pair("up", up)
    pads = _centred(input, filter, padding, up, (1, 1))
    return upfirdn2d(input, filter, up, 1, pads, flip_filter, gain * up[0] * up[1], use_custom_op)


def downsample2d(
    input: Tensor,
    filter: Tensor | None,
    down: int | Sequence[int] = 2,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` to the size of the maps, plus `padding`, divided by `down`."""
    down = as_pair("down", down)
    pads = _centred(input, filter, padding, (1, 1), down)
    return upfirdn2d(input, filter, 1, down, pads, flip_filter, gain, use_custom_op)


def _centred(
    input: Tensor, filter: Tensor | None, padding: int | Sequence[int], up: Sequence[int], down: Sequence[int]
) -> list[int]:
    """`padding`, plus the pads that lay the centre of the result on that of the input."""
    check_tensor("input", input, ("N", "C", "H", "W"))
    check_filter("filter", filter, input)
    pads = list(as_pads(padding))
    for axis, taps in enumerate(filter_size(filter)):
        pads[2 * axis] += (taps + up[axis] - down[axis]) // 2
        pads[2 * axis + 1] += (taps - up[axis] - down[axis] + 1) // 2
    return pads
