"""Which code runs in 16 bits: a model's calls, and functions that are marked for one precision."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.compat.stand_ins.apex.amp._amp_state import _amp_state
from mmfoundation.parallel.nested import map_tensors

__all__ = [
    "autocast_calls",
    "disable_casts",
    "float_function",
    "half_function",
    "promote_function",
    "register_float_function",
    "register_half_function",
    "register_promote_function",
]

_Function = Callable[..., Any]
_HALVES = (torch.float16, torch.bfloat16)


class _OpenCalls(threading.local):
    """The autocast blocks of the models that this thread is in. DataParallel runs copies in several."""

    def __init__(self) -> None:
        self.blocks: list[ExitStack] = []


_open_calls = _OpenCalls()


def autocast_calls(model: nn.Module, output_dtype: torch.dtype | None) -> None:
    """Have calls of `model` run under autocast, and return `output_dtype`, or else float32 for 16 bits."""
    # Hooks, because a replaced `forward` would lead a copy of the model back to the original.
    if _enter not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_enter, prepend=True)
        model.register_forward_hook(functools.partial(_leave, output_dtype), always_call=True)


def _enter(model: nn.Module, args: Any) -> None:
    _open_calls.blocks.append(block := ExitStack())
    block.enter_context(_autocast(not _amp_state.casts_disabled))


def _leave(output_dtype: torch.dtype | None, model: nn.Module, args: Any, output: Any) -> Any:
    _open_calls.blocks.pop().close()
    if output_dtype is not None:
        return map_tensors(lambda x: x.to(output_dtype) if x.is_floating_point() else x, output)
    # A loss that is computed outside the model has no autocast to protect it.
    return _cast(output, _HALVES, torch.float32) if _amp_state.autocast else output


def _autocast(enabled: bool) -> AbstractContextManager[Any]:
    return torch.autocast(*_amp_state.autocast, enabled=enabled) if _amp_state.autocast else nullcontext()


def _cast(values: Any, sources: tuple[torch.dtype, ...], target: torch.dtype) -> Any:
    return map_tensors(lambda tensor: tensor.to(target) if tensor.dtype in sources else tensor, values)


@contextmanager
def disable_casts() -> Iterator[None]:
    """A block in which nothing is cast."""
    _amp_state.casts_disabled += 1
    try:
        with _autocast(False):
            yield
    finally:
        _amp_state.casts_disabled -= 1


def _casting(fn: _Function, choose: Callable[[Any, torch.dtype], torch.dtype]) -> _Function:
    """`fn` in the dtype that `choose` picks from its arguments and the 16-bit dtype in use."""

    @functools.wraps(fn)
    def cast_call(*args: Any, **kwargs: Any) -> Any:
        if _amp_state.autocast is None or _amp_state.casts_disabled:
            return fn(*args, **kwargs)
        device_type, half = _amp_state.autocast
        dtype = choose((args, kwargs), half)

        def cast(x: Tensor) -> Tensor:
            return x.to(dtype) if x.device.type == device_type and x.dtype in (half, torch.float32) else x

        args, kwargs = map_tensors(cast, (args, kwargs))
        with _autocast(dtype == half):
            return fn(*args, **kwargs)

    return cast_call


def _widest(arguments: Any, half: torch.dtype) -> torch.dtype:
    dtypes: set[torch.dtype] = set()

    def note(tensor: Tensor) -> Tensor:
        dtypes.add(tensor.dtype)
        return tensor

    map_tensors(note, arguments)
    return torch.float32 if torch.float32 in dtypes else half


def half_function(fn: _Function) -> _Function:
    """Decorate a function to get its tensors in 16 bits while mixed precision is on."""
    return _casting(fn, lambda arguments, half: half)


def float_function(fn: _Function) -> _Function:
    """Decorate a function to get its tensors in float32, and to run without autocast."""
    return _casting(fn, lambda arguments, half: torch.float32)


def promote_function(fn: _Function) -> _Function:
    """Decorate a function to get all its tensors in float32 if one of them is."""
    return _casting(fn, _widest)


def _register(decorate: Callable[[_Function], _Function], module: object, name: str) -> None:
    """Replace the function `name` of a module or class with its decorated form."""
    setattr(module, name, decorate(getattr(module, name)))


register_half_function = functools.partial(_register, half_function)
register_float_function = functools.partial(_register, float_function)
register_promote_function = functools.partial(_register, promote_function)
