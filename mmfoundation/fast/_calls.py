"""Takes the place of `nn.Module.__call__`, to run convolutions faster wherever the calling code cannot tell.

Nothing is stored on a model, so copies, pickles and checkpoints of it are as they would have been.

A *region* is a call of a module that takes any layout, with all the calls inside it. Convolutions in a region
give channels-last tensors. Whatever leaves the region is made contiguous again.
"""

import threading
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as torch_module

from mmfoundation.cnn.utils.fusion import conv_norm_pairs, is_plain_norm
from mmfoundation.fast import _silu
from mmfoundation.fast._convolution import convolve, folding_pays, suits
from mmfoundation.fast._layouts import takes_any_layout
from mmfoundation.fast._relayout import keep_gradients_contiguous, restore_layouts

__all__ = ["install"]

_torchs_call = nn.Module.__call__
# For each module, in eval and in training mode: the names of its convolutions, each with that of its norm.
_pairs: WeakKeyDictionary[nn.Module, dict[bool, dict[str, str]]] = WeakKeyDictionary()


class _Call:
    """A call of a module that has not returned yet."""

    def __init__(self, module: nn.Module | None, is_in_region: bool, may_fold: bool) -> None:
        self.module, self.is_in_region, self.may_fold = module, is_in_region, may_fold
        self.folded: dict[nn.Module, Tensor] = {}  # For a norm, the tensor that has it applied already.


class _Thread(threading.local):
    call = _Call(None, is_in_region=False, may_fold=False)
    has_changed_layouts = False  # In the present region.


_thread = _Thread()


def install() -> None:
    nn.Module.__call__ = _call  # type: ignore[method-assign]


def _call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_dynamo_compiling():
        return _torchs_call(module, *args, **kwargs)
    if args and type(args[0]) is Tensor and not args[0].is_cpu:  # Nothing here would help a GPU.
        return _torchs_call(module, *args, **kwargs)
    caller, has_one_input = _thread.call, len(args) == 1 and not kwargs
    is_as_written = _is_as_written(module)
    if has_one_input and is_as_written:
        if caller.folded and caller.folded.get(module) is args[0]:
            return caller.folded.pop(module)
        if suits(module, args[0]):
            return _convolve(module, args[0], caller)
        if _silu.suits(module, args[0]):
            return _silu.run(module, args[0])

    call = _Call(module, is_as_written and takes_any_layout(module), may_fold=has_one_input)
    had_changed = _thread.has_changed_layouts
    if had_changed and caller.is_in_region and not call.is_in_region:  # It has hooks, or was added later.
        args, kwargs = restore_layouts((args, kwargs))
    _thread.call = call
    try:
        outputs = _torchs_call(module, *args, **kwargs)
    finally:
        _thread.call = caller
    if call.folded:  # Its forward no longer does what it did when it was traced.
        _pairs[module][module.training] = {}
        return _call(module, *args, **kwargs)
    if not caller.is_in_region:
        if call.is_in_region and _thread.has_changed_layouts:
            keep_gradients_contiguous((args, kwargs))
            outputs, *_ = restore_layouts((outputs, [each for each in args if isinstance(each, list | dict)]))
        _thread.has_changed_layouts = had_changed
    return outputs


def _is_as_written(module: nn.Module) -> bool:
    """Whether a call runs just the class's `forward`. A hook must see what it always saw."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or module._compiled_call_impl
        or "forward" in vars(module)
        or torch_module._has_any_global_hook()
    )


def _convolve(conv: Any, x: Tensor, caller: _Call) -> Tensor:
    norm = _norm_after(conv, caller) if caller.may_fold and folding_pays(conv, x) else None
    output = convolve(conv, norm, x, any_layout=caller.is_in_region)
    _thread.has_changed_layouts |= caller.is_in_region
    if norm is not None:
        caller.folded[norm] = output
    return output


def _norm_after(conv: nn.Module, caller: _Call) -> nn.Module | None:
    """The batch norm in eval mode that alone will read the convolution's output, if there is one."""
    parent: Any = caller.module
    # Activation checkpointing may repeat this call without its parent, and must then save the same tensors.
    if torch._C._autograd._top_saved_tensors_default_hooks(True) is not None:
        return None
    by_mode = _pairs.setdefault(parent, {})
    if parent.training not in by_mode:
        by_mode[parent.training] = dict(conv_norm_pairs(parent, training=parent.training))
    children = parent._modules
    norms = (
        children.get(norm) for name, norm in by_mode[parent.training].items() if children.get(name) is conv
    )
    norm = next(norms, None)
    is_frozen = norm is not None and not norm.training and is_plain_norm(norm) and _is_as_written(norm)
    return norm if is_frozen else None
