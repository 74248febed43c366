"""The base library under computer-vision toolboxes.

Subpackages, and the names they share at this level, are imported on first use.
"""

import functools
import importlib
import importlib.util
import os
import pkgutil
from typing import TYPE_CHECKING, Any

from mmfoundation.version import __version__ as __version__

if TYPE_CHECKING:
    from mmfoundation.config import *  # noqa: F403
    from mmfoundation.fileio import *  # noqa: F403
    from mmfoundation.image import *  # noqa: F403
    from mmfoundation.registry import *  # noqa: F403
    from mmfoundation.transforms import *  # noqa: F403
    from mmfoundation.utils import *  # noqa: F403
    from mmfoundation.video import *  # noqa: F403
    from mmfoundation.visualization import *  # noqa: F403

# The packages whose `__all__` also appears here. They are searched in order, so the cheap ones go first.
_FLATTENED = ("utils", "registry", "fileio", "config", "image", "video", "visualization", "transforms")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [export for package in _FLATTENED for export in _load(package).__all__]
    if name.isidentifier() and not name.startswith("_"):
        if package := _package_of(name):
            return getattr(package, name)  # Not cached here, or a mock that is in place now would stay.
        if importlib.util.find_spec(f"{__name__}.{name}"):
            return _load(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    packages = [module.name for module in pkgutil.iter_modules(globals()["__path__"]) if module.ispkg]
    return sorted({"__version__", *packages, *__getattr__("__all__")})


@functools.cache
def _package_of(name: str) -> Any:
    if importlib.util.find_spec(f"{__name__}.{name}"):
        return None
    return next((package for package in map(_load, _FLATTENED) if name in package.__all__), None)


def _load(package: str) -> Any:
    return importlib.import_module(f"{__name__}.{package}")


if os.environ.get("MMFOUNDATION_FAST", "0") != "0":
    _load("fast")  # It reads the switch.
