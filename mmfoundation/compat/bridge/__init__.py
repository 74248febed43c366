"""What joins mmfoundation to the real mmengine, for repos that were written for mmcv 2."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from mmfoundation.compat.bridge.waiting import after_import

__all__ = ["TRANSFORMS", "install"]


def install() -> None:
    """Join the two libraries' registries once mmengine is imported, which it may be already."""
    after_import("mmengine", _connect)


def _connect() -> None:
    import_module("mmfoundation.compat.bridge.registries").connect()


def __getattr__(name: str) -> Any:
    if name != "TRANSFORMS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # mmcv 2's is mmengine's own, and repos hang theirs below it.
    return import_module("mmengine" if find_spec("mmengine") else "mmfoundation.transforms").TRANSFORMS
