"""Compile downstream modules from their repaired source."""

import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from mmfoundation.compat.repairs import late
from mmfoundation.compat.repairs.table import PACKAGES, SCRIPTS, module_name, repair_source

__all__ = ["SWITCH", "install", "is_enabled"]

SWITCH = "MMFOUNDATION_REPAIRS"


def is_enabled() -> bool:
    value = os.environ.get(SWITCH, "").strip()
    if value not in ("", "0", "1"):
        raise ValueError(f"{SWITCH} must be 0 or 1, got {value!r}")
    return value != "0"


def install() -> None:
    """Repair the modules that are imported from now on, and the functions of those that came earlier."""
    if _FINDER in sys.meta_path or not is_enabled():
        return
    sys.meta_path.insert(0, _FINDER)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in PACKAGES and (code := _repaired_code(name, _source_file(module))):
            late.repair_module(module, code)

    script = sys.modules.get("__main__")
    if script and (file := _source_file(script)):
        name = module_name(Path(file)) or ""
        if name.startswith(f"{SCRIPTS}.") and (code := _repaired_code(name, file)):
            late.repair_script(script, code)


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in PACKAGES:
            return None
        # Any of the others may be the one that knows: an editable install has a finder of its own.
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(fullname, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        # A repaired module neither reads nor writes a .pyc, so those always hold what the file says.
        return _repaired_code(fullname, self.path) or super().get_code(fullname)


_FINDER = _Finder()


def _source_file(module: ModuleType) -> str | None:
    file = getattr(module, "__file__", None)
    return file if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file) else None


def _repaired_code(name: str, file: str | None) -> CodeType | None:
    """None if the module needs no repair."""
    if file is None:
        return None
    source, applied = repair_source(name, SourceFileLoader(name, file).get_source(name) or "")
    return compile(source, file, "exec", dont_inherit=True) if applied else None
