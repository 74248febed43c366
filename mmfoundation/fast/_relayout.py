"""Moving feature maps between the contiguous and the channels-last layout."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from mmfoundation.ops._native import OWN
from mmfoundation.ops._operator import is_watched

__all__ = ["channels_last", "contiguous", "is_plain_maps", "keep_gradients_contiguous", "restore_layouts"]

_OTHER = {torch.channels_last: torch.contiguous_format, torch.contiguous_format: torch.channels_last}
_FEWEST_ELEMENTS = 1 << 16  # For our kernel to make up for its Python.


def is_plain_maps(x: Any) -> bool:
    """Whether it is an (N, C, H, W) float32 tensor on the CPU, which nothing is tracing or transforming."""
    return (
        type(x) is Tensor
        and x.is_cpu
        and x.dtype is torch.float32
        and x.layout is torch.strided
        and x.ndim == 4
        and not is_watched(x)
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


def channels_last(x: Tensor) -> Tensor:
    return _in_layout(x, torch.channels_last)


def contiguous(x: Tensor) -> Tensor:
    return _in_layout(x, torch.contiguous_format)


def _in_layout(x: Tensor, layout: torch.memory_format) -> Tensor:
    if x.is_contiguous(memory_format=layout):
        return x
    is_large = is_plain_maps(x) and x.numel() >= _FEWEST_ELEMENTS
    if is_large and x.is_contiguous(memory_format=_OTHER[layout]) and OWN.for_device("cpu"):
        return _Transpose.apply(x, layout)
    return x.contiguous(memory_format=layout)


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layout: torch.memory_format) -> Tensor:
        ctx.layout, output = layout, torch.empty_like(x, memory_format=layout)
        source, target = x.flatten(2), output.flatten(2)
        kernels: Any = OWN.for_device("cpu")
        kernels.transpose(*((source, target.mT) if layout is torch.channels_last else (source.mT, target)))
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _in_layout(grad, _OTHER[ctx.layout]), None


def keep_gradients_contiguous(value: Any) -> None:
    """Spare the code that computed these maps a channels-last gradient."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            keep_gradients_contiguous(item)
    elif is_plain_maps(value) and value.grad_fn:
        value.register_hook(lambda grad: None if grad is None else contiguous(grad))


def restore_layouts(value: Any) -> Any:
    """With all maps in it contiguous. Lists and dicts change in place, as their owner may read them."""
    if isinstance(value, Tensor):
        return contiguous(value) if value.ndim == 4 and value.layout is torch.strided else value
    if isinstance(value, list):
        value[:] = map(restore_layouts, value)
    elif isinstance(value, dict):
        value.update({key: restore_layouts(item) for key, item in value.items()})
    elif isinstance(value, tuple):
        return getattr(value, "_make", type(value))(map(restore_layouts, value))
    return value
