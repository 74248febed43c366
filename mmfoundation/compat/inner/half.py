"""For forks that keep a model's weights in float16, as mmcv did before torch had autocast."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmfoundation.runner.fp16_utils import cast_tensor_type

__all__ = ["patch_forward_method", "patch_norm_fp32"]


def patch_norm_fp32(module: nn.Module) -> nn.Module:
    """Have the batch and group norms of a float16 model compute in float32, and return the model."""
    for layer in module.modules():
        if isinstance(layer, _BatchNorm | nn.GroupNorm):
            layer.float()
        if isinstance(layer, nn.GroupNorm):  # A batch norm takes float16 inputs as it is.
            vars(layer)["forward"] = patch_forward_method(layer.forward, torch.float16, torch.float32)
    return module


def patch_forward_method(
    func: Callable[..., Any], src_type: torch.dtype, dst_type: torch.dtype, convert_output: bool = True
) -> Callable[..., Any]:
    """`func`, given its `src_type` tensors as `dst_type`. With `convert_output`, results are cast back."""

    @functools.wraps(func)
    def casting(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = cast_tensor_type((args, kwargs), src_type, dst_type)
        output = func(*args, **kwargs)
        return cast_tensor_type(output, dst_type, src_type) if convert_output else output

    return casting
