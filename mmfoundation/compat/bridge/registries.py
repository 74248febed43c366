"""Let each library find what is registered in the other. Nothing is copied, so order does not matter."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import mmengine
from mmengine.fileio.backends import backends

from mmfoundation.compat.bridge.waiting import after_import
from mmfoundation.fileio import FileClient
from mmfoundation.registry import Registry
from mmfoundation.transforms import TRANSFORMS

__all__ = ["connect"]


@cache
def connect() -> None:
    _join(mmengine.TRANSFORMS, [TRANSFORMS])
    FileClient._backends = ChainMap(FileClient._backends, backends)  # type: ignore[assignment]
    after_import("mmfoundation.cnn", _connect_layers)  # as in mmcv 2; until then torch need not load


def _connect_layers() -> None:
    import_module("mmengine.model")  # It registers its initialisers, whose names ours share.
    cnn, layers = import_module("mmfoundation.cnn"), import_module("mmfoundation.cnn.bricks.registry")
    _join(mmengine.MODELS, [getattr(layers, name) for name in layers.__all__])
    _join(mmengine.WEIGHT_INITIALIZERS, [cnn.INITIALIZERS])


def _join(root: Any, ours: list[Registry]) -> None:
    entries = _Entries(ours)
    root._module_dict = ChainMap(root._module_dict, entries)  # type: ignore[arg-type]
    for registry in ours:
        vars(registry).update(_root=root, _entries=entries)
        registry.__class__ = _Joined


class _Entries(Mapping[str, Any]):
    """What some of our registries hold at this moment, as one dict."""

    def __init__(self, registries: list[Registry]) -> None:
        self._registries = registries

    def __getitem__(self, name: str) -> Any:
        for registry in self._registries:
            if registry._holds(name):
                return Registry.get(registry, name)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for registry in self._registries for name in registry._names()})

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Joined(Registry):
    """One of ours that looks in mmengine's default scope first."""

    _root: Any
    _entries: _Entries

    def get(self, key: str) -> Any:
        with self._root.switch_scope_and_registry(None) as scoped:
            theirs = scoped.get(key)
        # mmengine ends its search at our entries, where two kinds of layer may share a name, and then tries
        # the name as a module's.
        if callable(theirs) and theirs is not self._entries.get(key):
            return theirs
        return super().get(key) or self._entries.get(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self.get(key) is not None

    def build(self, cfg: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(cfg, Mapping) or "_scope_" not in cfg:
            return super().build(cfg, *args, **kwargs)
        settings = dict(cfg)
        with mmengine.DefaultScope.overwrite_default_scope(settings.pop("_scope_")):
            return super().build(settings, *args, **kwargs)
