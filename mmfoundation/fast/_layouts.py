"""Which modules can be given channels-last tensors, judged by their code.

Torch's functions take any memory layout, but a `view` fails on the wrong one, dropout draws its mask in the
order of memory, and a fork's own kernel may read nonsense. So a module qualifies only if all the code that
its `forward` can reach is known to be indifferent. In doubt it does not, and then runs as it always did.
"""

import builtins
import dis
import inspect
import numbers
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

__all__ = ["takes_any_layout"]

# The functions, methods and attributes of torch's that neither show a tensor's strides nor reorder its axes.
_INDIFFERENT = frozenset(
    """
    Tensor nn functional utils checkpoint onnx is_in_onnx_export jit is_tracing is_scripting is_grad_enabled
    cuda amp autocast no_grad device dtype float float32 half to type_as is_cuda requires_grad detach clone
    contiguous shape size dim ndim numel cat concat chunk split add add_ sub mul mul_ div exp pow sqrt rsqrt
    clamp clamp_ max min mean sum norm sigmoid tanh softmax relu relu_ relu6 leaky_relu gelu silu mish
    hardswish hardsigmoid pad interpolate max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d
    conv2d conv_transpose2d batch_norm group_norm
    """.split()  # noqa: SIM905
)
_TORCHS_NAMES = frozenset([*dir(Tensor), *dir(torch), *dir(F)])
_OUR_INDIFFERENT = (
    "mmfoundation.cnn.utils.fusion.run_folded",
    "mmfoundation.ops.deformable.deform_conv.deform_conv2d",
    "mmfoundation.ops.deformable.modulated_deform_conv.modulated_deform_conv2d",
)
_CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict
_CONTAINER_METHODS = frozenset([*dir(list), *dir(dict)])
_DRAW_FOR_EACH_ELEMENT = nn.Dropout, nn.AlphaDropout, nn.RReLU
_REORDER_AXES = nn.Flatten, nn.Unflatten, nn.MultiheadAttention
_HARMLESS_PACKAGES = "builtins", "collections", "functools", "itertools", "math", "typing", "warnings"

_verdicts: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def takes_any_layout(module: nn.Module) -> bool:
    """Whether it computes the same on channels-last tensors, and so do the modules that it calls."""
    verdict = _verdicts.get(module)
    if verdict is None:
        _verdicts[module] = False  # For a module that refers back to this one.
        verdict = _verdicts[module] = _Reading(module).is_indifferent()
    return verdict


class _Reading:
    """Follows the names in a module's `forward` to its methods, its attributes and the globals."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._functions: set[FunctionType] = set()
        self._attributes: set[str] = set()  # Every name that the code reads from anything.
        self._helpers: list[object] = []  # Objects that it reaches, such as an anchor generator.

    def is_indifferent(self) -> bool:
        module = self._module
        if isinstance(module, (*_DRAW_FOR_EACH_ELEMENT, *_REORDER_AXES, torch.jit.ScriptModule)):
            return False
        children = list(module.children()) if isinstance(module, _CONTAINERS) else []
        return self._accepts([children, self._members("forward")]) and not self._calls_others_methods()

    def _members(self, name: str) -> list[Any]:
        """Every definition of the name, since `super()` may reach any."""
        module = self._module
        spaces = module._modules, vars(module), *map(vars, type(module).__mro__)
        return [space[name] for space in spaces if name in space]

    def _accepts(self, value: Any) -> bool:
        if isinstance(value, staticmethod | classmethod | property):
            return self._accepts(value.fget if isinstance(value, property) else value.__func__)
        if isinstance(value, list | tuple | set | Mapping):
            return all(map(self._accepts, value.values() if isinstance(value, Mapping) else value))
        if isinstance(value, nn.Module):
            return takes_any_layout(value)
        if value is None or isinstance(value, numbers.Number | str | Tensor | np.ndarray | torch.dtype):
            return True
        if callable(value) or isinstance(value, ModuleType):
            return self._accepts_code(value)
        self._helpers.append(value)
        return True

    def _accepts_code(self, value: Any) -> bool:
        if value is getattr:  # It may fetch any child.
            return self._accepts(list(self._module.children()))
        if isinstance(value, ModuleType):  # What is read from torch's is judged by name.
            return value.__name__.partition(".")[0] in ("torch", *_HARMLESS_PACKAGES)
        if not (inspect.isroutine(value) or isinstance(value, type)):
            return False
        home = getattr(value, "__module__", None) or ""
        if home.partition(".")[0] == "torch":
            return home.startswith("torch.nn.modules") or value.__name__ in _INDIFFERENT
        if home.partition(".")[0] in _HARMLESS_PACKAGES or f"{home}.{value.__name__}" in _OUR_INDIFFERENT:
            return True
        function = inspect.unwrap(value)  # Past decorators such as `auto_fp16`.
        return isinstance(function, FunctionType) and self._accepts_function(function)

    def _accepts_function(self, function: FunctionType) -> bool:
        if function in self._functions:
            return True
        self._functions.add(function)
        enclosed = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        reached = [cell.cell_contents for name, cell in enclosed if name != "__class__"]
        for step in _instructions(function.__code__):
            if step.opname in ("STORE_ATTR", "STORE_GLOBAL", "IMPORT_NAME"):
                return False  # A tensor could be kept for other code, or given to it.
            if step.opname == "LOAD_GLOBAL":
                reached.append(function.__globals__.get(step.argval, getattr(builtins, step.argval, None)))
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                if self._is_sensitive(step.argval):
                    return False
                self._attributes.add(step.argval)
                reached += self._members(step.argval)
        return self._accepts(reached)

    def _is_sensitive(self, name: str) -> bool:
        if name in _INDIFFERENT or name not in _TORCHS_NAMES:
            return False
        # A module's own `stride` or `bias` merely shares its name with something of torch's.
        return not hasattr(self._module, name) or (hasattr(Tensor, name) and name != "stride")

    def _calls_others_methods(self) -> bool:
        """Such as `self.coder.decode(x)`. That code has not been read."""
        names = self._attributes - _INDIFFERENT - _CONTAINER_METHODS
        inner = {type(each) for each in self._module.modules()} - {type(self._module)}
        return any(
            callable(getattr(helper, name, None)) for helper in self._helpers for name in names
        ) or any(
            callable(getattr(kind, name, None)) for name in names if not self._members(name) for kind in inner
        )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
