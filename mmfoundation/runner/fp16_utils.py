"""Mixed precision on `torch.amp`: modules mark what may run in 16 bits and what must not."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import torch
from torch import nn

from mmfoundation.parallel.nested import map_tensors

__all__ = ["auto_fp16", "cast_tensor_type", "force_fp32", "half_dtype", "wrap_fp16_model"]

_Method = TypeVar("_Method", bound=Callable[..., Any])

_HALF_DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16}


def half_dtype(dtype: torch.dtype | str) -> torch.dtype:
    """float16 or bfloat16, given as itself or by its name."""
    name = str(dtype).removeprefix("torch.")
    if name not in _HALF_DTYPES:
        raise ValueError(f"mixed precision needs the dtype 'float16' or 'bfloat16', got {dtype!r}")
    return _HALF_DTYPES[name]


def wrap_fp16_model(model: nn.Module, dtype: torch.dtype | str = torch.float16) -> None:
    """Turn on `auto_fp16` and `force_fp32` in each module of `model` that has an `fp16_enabled` attribute.

    The weights stay in float32. `dtype` is float16 or bfloat16.
    """
    settings = {"fp16_enabled": True, "fp16_dtype": half_dtype(dtype)}
    for module in model.modules():
        if hasattr(module, "fp16_enabled"):
            for name, value in settings.items():
                setattr(module, name, value)


def cast_tensor_type(inputs: Any, src_type: torch.dtype, dst_type: torch.dtype) -> Any:
    """Rebuild nested dicts, lists and tuples with their `src_type` tensors cast to `dst_type`."""
    return map_tensors(lambda tensor: tensor.to(dst_type) if tensor.dtype == src_type else tensor, inputs)


def auto_fp16(
    apply_to: Collection[str] | None = None,
    out_fp32: bool = False,
    supported_types: tuple[type, ...] = (nn.Module,),
) -> Callable[[_Method], _Method]:
    """Decorate a method to run under autocast while its module's `fp16_enabled` is true.

    Args:
        apply_to: The arguments whose float32 tensors are cast to 16 bits. None means all named ones.
        out_fp32: Cast the result back to float32.
        supported_types: The classes whose methods may be decorated.
    """
    return _precision_decorator(apply_to, supported_types, is_half=True, cast_back=out_fp32)


def force_fp32(
    apply_to: Collection[str] | None = None, out_fp16: bool = False
) -> Callable[[_Method], _Method]:
    """Decorate a method to run without autocast while its module's `fp16_enabled` is true.

    Args:
        apply_to: The arguments whose 16-bit tensors are cast to float32. None means all named ones.
        out_fp16: Cast the result back to 16 bits.
    """
    return _precision_decorator(apply_to, (nn.Module,), is_half=False, cast_back=out_fp16)


def _precision_decorator(
    apply_to: Collection[str] | None, owners: tuple[type, ...], is_half: bool, cast_back: bool
) -> Callable[[_Method], _Method]:
    if callable(apply_to):
        raise TypeError("auto_fp16 and force_fp32 need parentheses, as in @auto_fp16()")

    def decorate(method: _Method) -> _Method:
        spec = inspect.getfullargspec(inspect.unwrap(method))
        names = {name for name in spec.args + spec.kwonlyargs if apply_to is None or name in apply_to}
        positions = {index for index, name in enumerate(spec.args[1:]) if name in names}
        if apply_to is not None:
            names.update([apply_to] if isinstance(apply_to, str) else apply_to)  # They may be in **kwargs.

        @functools.wraps(method)
        def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(self, owners):
                expected = " or ".join(owner.__name__ for owner in owners)
                raise TypeError(f"{method.__name__} must be a method of a {expected} to choose its precision")
            half = getattr(self, "fp16_dtype", torch.float16)
            if not getattr(self, "fp16_enabled", False) or half == torch.float32:
                return method(self, *args, **kwargs)

            dtypes = (torch.float32, half) if is_half else (half, torch.float32)
            args = tuple(cast_tensor_type(x, *dtypes) if i in positions else x for i, x in enumerate(args))
            kwargs = {k: cast_tensor_type(x, *dtypes) if k in names else x for k, x in kwargs.items()}
            with torch.autocast(_device_type(self, (args, kwargs)), half, enabled=is_half):
                output = method(self, *args, **kwargs)
            return cast_tensor_type(output, *reversed(dtypes)) if cast_back else output

        return cast(_Method, wrapper)

    return decorate


def _device_type(owner: object, inputs: Any) -> str:
    """Where a method computes: beside its module's weights, or else on the accelerator of any input."""
    if isinstance(owner, nn.Module) and (weight := next(owner.parameters(), None)) is not None:
        return weight.device.type
    found: set[str] = set()

    def note(tensor: torch.Tensor) -> torch.Tensor:
        found.add(tensor.device.type)
        return tensor

    map_tensors(note, inputs)
    return min(found - {"cpu"}, default="cpu")
