"""How code copied from mmcv's ops gets at its compiled module, `mmcv._ext`."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

__all__ = ["check_ops_exist", "load_ext"]


def load_ext(name: str, funcs: Iterable[str]) -> ModuleType:
    """The module `mmcv.<name>`. Those of `funcs` that we lack fail when they are called, not here."""
    return import_module(f"mmcv.{name}")


def check_ops_exist() -> bool:
    """True: the ops are always there, in plain PyTorch if their kernels were not built."""
    return True
