"""Answer imports of `mmcv.*` with our modules."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from mmfoundation.compat import bridge, repairs
from mmfoundation.compat.facade import Facade
from mmfoundation.compat.table import HIDDEN, MOVED, RENAMED, SOURCES

__all__ = ["install"]


def install() -> None:
    """Make the module `mmcv`, which is being imported, a package that leads to ours."""
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)  # first, so that no other finder loads a second copy of a module
    Facade.adopt(sys.modules["mmcv"], import_module("mmfoundation"))
    sys.modules["mmcv"].__path__ = _PackagePath()
    repairs.install()
    bridge.install()


class _PackagePath(list):
    """Has no folder for imports to search, but makes one for code that opens files under `__path__[0]`."""

    def __getitem__(self, index: Any) -> Any:
        return [import_module("mmfoundation.compat.model_zoo").package_folder().name][index]


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not fullname.startswith("mmcv.") or fullname in HIDDEN:
            return None
        ours = _find_counterpart(fullname)
        if ours is None and not _in_table(fullname):
            return None
        # Imports bind each submodule to its package, so a package is always a facade and never ours itself.
        is_facade = ours is None or ours.submodule_search_locations is not None or _in_table(fullname)
        return ModuleSpec(fullname, self, loader_state=ours and ours.name, is_package=is_facade)

    def exec_module(self, module: ModuleType) -> None:
        spec = vars(module)["__spec__"]
        counterpart = import_module(spec.loader_state) if spec.loader_state else None
        if counterpart and spec.submodule_search_locations is None:
            sys.modules[spec.name] = counterpart  # from create_module, it would have its __spec__ overwritten
        else:
            Facade.adopt(module, counterpart)


_IMPORTER = _Importer()


def _in_table(name: str) -> bool:
    """Whether the table has an entry for this module or for one inside it."""
    return any(f"{entry}.".startswith(f"{name}.") for entry in (*SOURCES, *RENAMED))


def _find_counterpart(name: str) -> ModuleSpec | None:
    ours = MOVED.get(name) or name.replace("mmcv", "mmfoundation", 1)
    try:
        return find_spec(ours)
    except ModuleNotFoundError as error:
        if f"{ours}.".startswith(f"{error.name}."):  # we lack the package that it would be in
            return None
        raise
