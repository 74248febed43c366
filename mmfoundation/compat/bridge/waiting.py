"""Do something when a module has been imported, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

__all__ = ["after_import"]


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` once: now if the module `name` is loaded, or else as its import ends."""
    if sys.modules.get(name):
        action()
    elif not any(isinstance(old, _Watcher) and old.task == (name, action) for old in sys.meta_path):
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """A finder that leaves the search to the others, and wraps the loader that they come up with."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.task = name, action
        self.is_searching = False

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname != self.task[0] or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = find_spec(fullname)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = vars(module)["__spec__"].loader = self._loader
        self._loader.exec_module(module)
        if self._watcher in sys.meta_path:
            sys.meta_path.remove(self._watcher)
            self._watcher.task[1]()
