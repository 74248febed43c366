"""Imports that may fail later instead of now."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from mmfoundation.compat.placeholders import any_name

__all__ = ["placeholders_for"]


@contextmanager
def placeholders_for(package: str) -> Iterator[None]:
    """If `package` is absent, an import of it in this block gives placeholders. Others still fail."""
    if package in sys.modules or find_spec(package):
        yield
        return
    finder = _Finder(package)
    sys.meta_path.append(finder)  # type: ignore[arg-type]
    try:
        yield
    finally:
        sys.meta_path.remove(finder)  # type: ignore[arg-type]
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]


class _Finder:
    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = fullname.partition(".")[0] == self._package
        return ModuleSpec(fullname, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        cause = f"{self._package} is not installed; see the repo's instructions"
        named = any_name(module.__name__, cause)

        def get(name: str) -> type:
            # A name may be a module, whose functions are then called.
            return _WithMembers(name, (named(name),), {"_named": staticmethod(named)})

        vars(module)["__getattr__"] = get


class _WithMembers(type):
    def __getattr__(cls, name: str) -> type:
        return cls._named(name)  # type: ignore[no-any-return]
