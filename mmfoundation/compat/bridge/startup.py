"""Have mmengine repaired from its first import.

A repo's tools read the config and join the process group before they import `mmcv`, which is too late. So
`mmfoundation install` leaves a .pth file, which Python runs as it starts.
"""

import sysconfig
from importlib import import_module
from pathlib import Path

from mmfoundation.compat.bridge.waiting import after_import
from mmfoundation.compat.location import locate_mmcv

__all__ = ["watch", "write_hook"]

# It does nothing once mmfoundation is gone. Python takes the files in order of name, and others add paths.
_FILE = "zz_mmfoundation.pth"
_LINE = (
    "import importlib.util; importlib.util.find_spec('mmfoundation') and "
    f"importlib.import_module({__name__!r}).watch()\n"
)


def write_hook() -> Path:
    """Put the .pth file into this environment."""
    from mmfoundation.utils import atomic_write  # Every start of Python loads this module.

    path = Path(sysconfig.get_path("purelib"), _FILE)
    with atomic_write(path, "w") as file:
        file.write(_LINE)
    return path


def watch() -> None:
    after_import("mmengine", _import_mmcv)


def _import_mmcv() -> None:
    if (found := locate_mmcv()) and found.is_ours:
        import_module("mmcv")
