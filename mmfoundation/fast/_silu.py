"""SiLU for inference. With torch's exponential it takes a seventh of a one-stage detector's time."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.cnn.bricks.activation import Swish
from mmfoundation.fast._relayout import is_plain_maps
from mmfoundation.ops._native import OWN

__all__ = ["run", "suits"]

_FEWEST_ELEMENTS = 1 << 14  # For our kernel to make up for its Python.


def suits(module: nn.Module, x: Any) -> bool:
    return (
        type(module) in (nn.SiLU, Swish)
        and is_plain_maps(x)
        and not x.requires_grad
        and x.numel() >= _FEWEST_ELEMENTS
        and (x.is_contiguous(memory_format=torch.channels_last) or x.is_contiguous())
        and OWN.for_device("cpu") is not None
    )


def run(module: nn.Module, x: Tensor) -> Tensor:
    kernels: Any = OWN.for_device("cpu")
    output = x if isinstance(module, nn.SiLU) and module.inplace else torch.empty_like(x)
    kernels.silu(*(each.as_strided([x.numel()], [1]) for each in (x, output)))
    return output
