"""A module of mmcv's that is not simply one of ours."""

import sys
from collections import defaultdict
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from mmfoundation.compat.table import RENAMED, SOURCES

__all__ = ["Facade"]


class Facade(ModuleType):
    """Offers the names of our module at the same path, and those that the table adds.

    It holds none of them. Reads and writes go to the module that owns the name, so a mock shows under both
    spellings, while mmcv's extra names and submodules never land on our modules.
    """

    _counterpart: ModuleType | None
    _owners: dict[str, ModuleType]
    _replaced: dict[str, list[Any]]

    @classmethod
    def adopt(cls, module: ModuleType, counterpart: ModuleType | None) -> None:
        """Turn an empty module into a facade. `counterpart` is our module at its path, if we have one."""
        vars(module).update(__path__=[], _counterpart=counterpart, _owners={}, _replaced=defaultdict(list))
        module.__class__ = cls

    @property
    def __all__(self) -> list[str]:
        sources = [self._counterpart, *map(import_module, SOURCES.get(self.__name__, ()))]
        names = {name for source in sources for name in getattr(source, "__all__", ())}
        return sorted(name for name in names.union(RENAMED.get(self.__name__, ())) if not _is_special(name))

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})

    def __getattr__(self, name: str) -> Any:
        if target := RENAMED.get(self.__name__, {}).get(name):
            return resolve_name(target)
        if owner := self._owner(name):
            return getattr(owner, name)
        if not self._has_submodule(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return import_module(f"{self.__name__}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType) and value is sys.modules.get(f"{self.__name__}.{name}"):
            return  # an import is binding a submodule, which must not hide a function such as ops.nms
        if owner := self._owner(name):
            self._replaced[name].append(getattr(owner, name))
            setattr(owner, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if self._replaced.get(name):  # mock.patch ends by deleting a name that it did not find in vars()
            setattr(self._owners[name], name, self._replaced[name].pop())
        else:
            super().__delattr__(name)

    def _owner(self, name: str) -> ModuleType | None:
        """The module that has `name` under that same spelling, unless it is a submodule's."""
        if name not in self._owners and (owner := self._find_owner(name)):
            self._owners[name] = owner
        return self._owners.get(name)

    def _find_owner(self, name: str) -> ModuleType | None:
        # Tools probe every loaded module for special names, which must not set off imports.
        if _is_special(name) or name in RENAMED.get(self.__name__, ()):
            return None
        counterpart = self._counterpart
        if counterpart and not isinstance(getattr(counterpart, name, counterpart), ModuleType):
            return counterpart
        if self._has_submodule(name):
            return None
        sources = map(import_module, SOURCES.get(self.__name__, ()))
        return next((source for source in sources if name in source.__all__), None)

    def _has_submodule(self, name: str) -> bool:
        return name.isidentifier() and not _is_special(name) and bool(find_spec(f"{self.__name__}.{name}"))


def _is_special(name: str) -> bool:
    return name.startswith("__")
