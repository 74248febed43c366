"""The code that Python runs for a repo's files. `_mmfoundation_startup` asks for it."""

import os
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

import _mmfoundation_startup as startup
from mmfoundation import fast
from mmfoundation.compat import repos
from mmfoundation.compat.location import locate_mmcv
from mmfoundation.compat.repairs.cache import cached
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.hook import install, is_enabled
from mmfoundation.compat.repairs.reach import is_toolbox_script, owners_of, repairs_for

__all__ = ["module_code", "script_code", "text_of"]


def module_code(path: str) -> CodeType | None:
    """None if the module is not a repo's, or needs no repair."""
    return _code(path, as_script=False)


def script_code(path: str) -> CodeType | None:
    """The same for a file that is run as `__main__`."""
    return _code(path, as_script=True)


def text_of(data: bytes) -> str:
    """A file's text as Python reads it. Empty if it cannot."""
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeDecodeError):
        return ""


def _code(path: str, as_script: bool) -> CodeType | None:
    file = Path(path).resolve() if as_script else Path(os.path.abspath(path))
    text = text_of(file.read_bytes())
    owners = owners_of(file)
    is_known = owners or (as_script and is_toolbox_script(file, text))
    if not (startup.checkouts.checkout_of(path) or (is_known and _mmcv_is_ours())):
        return None
    install()
    # A toolbox's scripts import their neighbours from `tools`, as mmdet3d's do their data converters.
    startup.modules.OTHER_PACKAGES.update(repos.packages(), ["tools"])
    if not is_enabled():
        return None

    def repair() -> CodeType | None:
        repaired = apply_repairs(text, repairs_for(file, with_shortcuts=fast.is_enabled()))
        return repaired.compile(path, as_script) if repaired.counts else None

    key = path, as_script, fast.is_enabled()
    return cached(key, [text, *(str(owner.release) for owner in owners)], repair)


@cache
def _mmcv_is_ours() -> bool:
    found = locate_mmcv()
    return found is None or found.is_ours
