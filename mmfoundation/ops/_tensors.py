"""Checks and allocations that ops share."""

import functools
import numbers
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import SymInt, Tensor, channels_last, contiguous_format, empty_like, float32

from mmfoundation.ops._operator import is_watched

__all__ = [
    "FLOATS",
    "INTEGERS",
    "LONGEST_SIDE",
    "accumulation_dtype",
    "as_dtype",
    "as_pair",
    "check_choice",
    "check_range",
    "check_tensor",
    "empty_gradient",
    "gradient_format",
    "shape_only",
    "unflatten",
    "widened_like",
]

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
LONGEST_SIDE = 1 << 24  # float32 names every pixel up to here.


def check_tensor(
    name: str,
    value: Any,
    shape: Sequence[int | str],
    *,
    dtypes: Collection[torch.dtype] = FLOATS,
    beside: Tensor | None = None,
) -> torch.Size:
    """Raise unless `value` is such a tensor, on the device of `beside`, and return its shape.

    A string in `shape` stands for any size.
    """
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, but got {type(value).__name__}")
    if value.dtype not in dtypes:
        raise TypeError(f"{name} must have the dtype {' or '.join(map(str, dtypes))}, but got {value.dtype}")
    sizes = value.shape
    if len(sizes) != len(shape):
        raise _wrong_shape(name, sizes, shape)
    for axis, wanted in enumerate(shape):
        if type(wanted) is not str and sizes[axis] != wanted:
            raise _wrong_shape(name, sizes, shape)
    if beside is not None and value.device != beside.device:
        raise ValueError(
            f"{name} must be on {beside.device} like the other tensors, but is on {value.device}"
        )
    return sizes


def _wrong_shape(name: str, sizes: Sequence[int], shape: Sequence[int | str]) -> ValueError:
    return ValueError(f"{name} must have the shape ({', '.join(map(str, shape))}), but got {tuple(sizes)}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but got {value!r}")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Raise unless low <= value <= high, which NaN never is."""
    # Comparing a symbolic size would have torch.export refuse every `Dim` that does not state these limits.
    if type(value) is not SymInt and not low <= value <= high:
        raise ValueError(f"{name} must be between {low} and {high}, but got {value}")


def as_pair(name: str, value: Any) -> tuple[int, int]:
    """A height and a width, from one integer or two."""
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value
    is_sequence = isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) == 1
    pair = tuple(value) if is_sequence else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{name} must be one integer or two, but got {value!r}")
    return _as_size(name, pair[0]), _as_size(name, pair[1])


def _as_size(name: str, value: Any) -> Any:
    if isinstance(value, (int, torch.SymInt)):
        return value
    if isinstance(value, numbers.Integral) or (isinstance(value, Tensor) and value.dtype in INTEGERS):
        return int(value)
    raise TypeError(f"{name} must be one integer or two, but holds {value!r}")


def accumulation_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype in which kernels sum this tensor's values and keep their coordinates."""
    return torch.float64 if tensor.dtype is torch.float64 else torch.float32


def as_dtype(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to`, which takes a microsecond even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def widened_like(tensor: Tensor, like: Tensor) -> Tensor:
    """Contiguous, and in the accumulation dtype of `like`, as kernels take coordinates and weights."""
    if tensor.dtype is like.dtype is float32:  # The usual case, kept short.
        return tensor.contiguous()
    return tensor.to(accumulation_dtype(like)).contiguous()


def gradient_format(tensor: Tensor) -> torch.memory_format:
    has_adjacent_channels = tensor.ndim == 4 and tensor.stride()[1] == 1 and tensor.shape[1] > 1
    return channels_last if has_adjacent_channels else contiguous_format


def empty_gradient(tensor: Tensor) -> Tensor:
    """A dense, uninitialised tensor like this one: channels-last if it is, and else contiguous."""
    if tensor.stride() == (0, 0, 0, 0):  # From `shape_only`. Naming the format would double the cost.
        return empty_like(tensor)
    return empty_like(tensor, memory_format=gradient_format(tensor))


def shape_only(maps: Tensor) -> Tensor:
    """A stand-in for (N, C, H, W) maps, with their shape and `gradient_format` but none of their memory."""
    make = _stand_in.__wrapped__ if is_watched(maps) else _stand_in
    return make(maps.shape, gradient_format(maps), maps.dtype, maps.device)


@functools.lru_cache  # Nothing reads or writes them, so calls can share one.
def _stand_in(
    shape: torch.Size, layout: torch.memory_format, dtype: torch.dtype, device: torch.device
) -> Tensor:
    return torch.empty_strided(
        shape, (0, int(layout == torch.channels_last), 0, 0), dtype=dtype, device=device
    )


def unflatten(tensor: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """`Tensor.unflatten`, after which the TorchScript exporter would silently take every size as fixed."""
    shape = tensor.shape
    return tensor.view(*shape[:dim], *sizes, *shape[dim:][1:])
