"""CUDA where there is a GPU, and else the CPU."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

__all__ = [
    "backend",
    "current_device",
    "device",
    "device_ids",
    "max_memory_allocated",
    "movable",
    "reset_peak_memory_stats",
    "set_device",
    "synchronize",
    "tensor_type",
    "usable",
]


def movable(value: Any) -> Any:
    """A tensor or a module. Without a GPU, something whose `.cuda()` gives it back unmoved."""
    return value if torch.cuda.is_available() else _Staying(value)


class _Staying:
    def __init__(self, value: Any) -> None:
        self._value = value

    def cuda(self, *args: Any, **kwargs: Any) -> Any:
        return self._value.__self__ if isinstance(self._value, super) else self._value  # type: ignore[attr-defined]


def usable(name: str | torch.device) -> str | torch.device:
    """A GPU, or without any the CPU, in the same type."""
    return name if torch.cuda.is_available() else type(name)("cpu")


def device_ids(ids: Any) -> Any:
    return ids if torch.cuda.is_available() else None


def backend(name: Any) -> Any:
    return "gloo" if name == "nccl" and not torch.cuda.is_available() else name


def tensor_type(kind: type) -> type:
    return kind if torch.cuda.is_available() else getattr(torch, kind.__name__)


def _or_else(name: str, result: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(torch.cuda, name)(*args, **kwargs) if torch.cuda.is_available() else result

    return call


current_device = _or_else("current_device", "cpu")
device = _or_else("device", contextlib.nullcontext())
max_memory_allocated = _or_else("max_memory_allocated", 0)
reset_peak_memory_stats = _or_else("reset_peak_memory_stats", None)
set_device = _or_else("set_device", None)
synchronize = _or_else("synchronize", None)
