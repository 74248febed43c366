"""Dummies for what is known to be missing, so that one trial can find what fails after it."""

import contextlib
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

__all__ = ["supply"]


def supply(names: Sequence[str]) -> None:
    """`names` are packages, extensions by the last part of their name, and dotted names in mmcv."""
    for module, _, name in (dotted.rpartition(".") for dotted in names if dotted.startswith("mmcv.")):
        with contextlib.suppress(ImportError):
            if not hasattr(owner := import_module(module), name):
                setattr(owner, name, _Anything)
    sys.meta_path.append(_Finder(names))  # type: ignore[arg-type]


class _Permissive(type):
    def __getattr__(cls, name: str) -> Any:
        return _attribute(name)


class _Anything(metaclass=_Permissive):
    """Can be called, subclassed, used as a decorator and asked for any attribute."""

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __call__(self, first: Any = None, *args: Any, **kwargs: Any) -> Any:
        return first

    def __getattr__(self, name: str) -> Any:
        return _attribute(name)


def _attribute(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _Anything


class _Finder:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = set(names)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent, _, last = fullname.rpartition(".")
        is_in_dummy = getattr(sys.modules.get(parent), "__loader__", None) is self
        if is_in_dummy or self._names & {fullname, last}:
            return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _attribute
