"""The op behind `upfirdn2d`. Pairs are (x, y), and pads are (left, right, top, bottom)."""

import operator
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
    gradient_format,
    shape_only,
)

__all__ = [
    "as_pads",
    "as_taps",
    "check_filter",
    "check_resampling",
    "empty_maps",
    "filter_size",
    "resample",
    "resample_transposed",
    "resampled_size",
]

# The kernels' coordinates have 32 bits, and their tiles hold a filter's whole reach.
_LONGEST_FILTER = _LARGEST_FACTOR = 1 << 10
_LONGEST_SIDE = 1 << 28


def as_pads(padding: Any) -> tuple[int, ...]:
    """Four pads, from one for all sides, from (x, y), or from four."""
    is_sequence = isinstance(padding, (tuple, list)) or getattr(padding, "ndim", 0) == 1
    given = padding if is_sequence else [padding]
    if len(given) not in (1, 2, 4):
        raise ValueError(f"padding must be one integer, two or four, but got {padding!r}")
    try:
        pads: list[Any] = [
            pad if isinstance(pad, (int, torch.SymInt)) else operator.index(pad) for pad in given
        ]
    except TypeError:
        raise TypeError(f"padding must hold integers, but got {padding!r}") from None
    return tuple(pads) if len(pads) == 4 else (pads[0], pads[0], pads[-1], pads[-1])


def check_filter(name: str, filter: Tensor | None, beside: Tensor) -> None:
    if filter is not None:
        shape = ("taps",) if getattr(filter, "ndim", 0) == 1 else ("height", "width")
        check_tensor(name, filter, shape, beside=beside)
        for taps in filter.shape:
            check_range(f"each side of {name}", taps, 1, _LONGEST_FILTER)


def filter_size(filter: Tensor | None) -> tuple[int, int]:
    return (1, 1) if filter is None else (filter.shape[-1], filter.shape[0])


def resampled_size(
    size: Sequence[int], filter: Tensor | None, up: Sequence[int], down: Sequence[int], pads: Sequence[int]
) -> tuple[int, int]:
    taps = filter_size(filter)
    return (
        (size[0] * up[0] + pads[0] + pads[1] - taps[0]) // down[0] + 1,
        (size[1] * up[1] + pads[2] + pads[3] - taps[1]) // down[1] + 1,
    )


def check_resampling(
    size: Sequence[int], filter: Tensor | None, up: Sequence[int], down: Sequence[int], pads: Sequence[int]
) -> None:
    if (len(up), len(down), len(pads)) != (2, 2, 4):
        raise ValueError(f"there must be two factors each way and four pads, but got {up}, {down} and {pads}")
    for axis in 0, 1:
        check_range("up", up[axis], 1, _LARGEST_FACTOR)
        check_range("down", down[axis], 1, _LARGEST_FACTOR)
        check_range("each upsampled side", size[axis] * up[axis], 0, _LONGEST_SIDE)
    for pad in pads:
        check_range("padding", pad, -_LONGEST_SIDE, _LONGEST_SIDE)
    width, height = resampled_size(size, filter, up, down, pads)
    if width < 1 or height < 1:
        raise ValueError(
            f"the filter, of (width, height) {filter_size(filter)}, must fit in the upsampled and padded "
            f"maps, which have {resampled_size(size, None, up, (1, 1), pads)}"
        )


def empty_maps(like: Tensor, size: Sequence[int]) -> Tensor:
    shape = like.shape[0], like.shape[1], size[1], size[0]
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=gradient_format(like))


def as_taps(filter: Tensor | None, input: Tensor) -> Tensor:
    """A filter as the kernels take it."""
    dtype = accumulation_dtype(input)
    return input.new_ones((1, 1), dtype=dtype) if filter is None else as_dtype(filter, dtype).contiguous()


def resample_transposed(
    grad: Tensor,
    size: Sequence[int],
    filter: Tensor | None,
    up: Sequence[int],
    down: Sequence[int],
    pads: Sequence[int],
    flip: bool,
    gain: float,
) -> Tensor:
    """The gradient of an input of that size: a resampling with the factors swapped and the filter turned."""
    if not (size[0] and size[1]):
        return empty_maps(grad, size)
    back = []
    for axis, taps in enumerate(filter_size(filter)):
        before = taps - 1 - pads[2 * axis]
        back += [before, (size[axis] - 1) * up[axis] + taps - grad.shape[3 - axis] * down[axis] - before]
    return resample(grad, filter, down, up, back, not flip, gain)


class _Resample(Op):
    name = "upfirdn2d"
    differentiable = ("input",)
    differentiable_backward = True

    @staticmethod
    def reference(
        input: Tensor,
        filter: Tensor | None,
        up: Sequence[int],
        down: Sequence[int],
        pads: Sequence[int],
        flip: bool,
        gain: float,
    ) -> Tensor:
        batch, channels, height, width = input.shape
        planes = input.to(accumulation_dtype(input)).reshape(batch * channels, height, 1, width, 1)
        planes = F.pad(planes, [0, up[0] - 1, 0, 0, 0, up[1] - 1])
        planes = planes.reshape(batch * channels, 1, height * up[1], width * up[0])
        planes = F.pad(planes, [max(pad, 0) for pad in pads])
        left, right, top, bottom = (max(-pad, 0) for pad in pads)
        planes = planes[:, :, top : -bottom or None, left : -right or None]

        taps = as_taps(filter, input)
        for part in [taps] if taps.ndim == 2 else [taps[None, :], taps[:, None]]:
            planes = F.conv2d(planes, (part if flip else part.flip(0, 1))[None, None])
        planes = gain * planes[:, 0, :: down[1], :: down[0]]
        maps = planes.reshape(batch, channels, planes.shape[1], planes.shape[2]).to(input.dtype)
        return maps.contiguous(memory_format=gradient_format(input))

    onnx = reference

    @staticmethod
    def check(
        input: Tensor,
        filter: Tensor | None,
        up: Sequence[int],
        down: Sequence[int],
        pads: Sequence[int],
        *_: Any,
    ) -> None:
        check_tensor("input", input, ("N", "C", "H", "W"))
        check_filter("filter", filter, input)
        check_resampling((input.shape[3], input.shape[2]), filter, up, down, pads)

    @staticmethod
    def fake(
        input: Tensor,
        filter: Tensor | None,
        up: Sequence[int],
        down: Sequence[int],
        pads: Sequence[int],
        *_: Any,
    ) -> Tensor:
        return empty_maps(input, resampled_size((input.shape[3], input.shape[2]), filter, up, down, pads))

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, filter: Tensor | None, *options: Any) -> Tensor:
        output = _Resample.fake(input, filter, *options)
        if output.numel():
            kernels.upfirdn2d(input, as_taps(filter, input), *options, output)
        return output

    def saved(self, *args: Any) -> tuple[Any, ...]:
        return shape_only(args[0]), *args[1:]

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, *options: Any
    ) -> tuple[Tensor]:
        return (resample_transposed(grad, (input.shape[3], input.shape[2]), *options),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        input, filter = torch.randn(2, 17, 5, 6, device=device), torch.randn(3, 4, device=device)
        return input, filter, [2, 3], [1, 2], [2, 1, -1, 3], False, 1.5


resample = _Resample()
