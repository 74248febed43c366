"""mmcv's helpers that Python does as well by itself. Importing this loads no torch."""

import functools
import os
import shutil
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from mmfoundation.utils import StrPath

__all__ = [
    "check_prerequisites",
    "find_vcs_root",
    "fopen",
    "has_method",
    "iter_cast",
    "jit",
    "list_cast",
    "requires_executable",
    "requires_package",
    "skip_no_elena",
    "to_1tuple",
    "to_3tuple",
    "to_4tuple",
    "to_ntuple",
    "tuple_cast",
]


def iter_cast(inputs: Iterable[Any], dst_type: type, return_type: type | None = None) -> Any:
    return (return_type or iter)(map(dst_type, inputs))


def list_cast(inputs: Iterable[Any], dst_type: type) -> list[Any]:
    return list(map(dst_type, inputs))


def tuple_cast(inputs: Iterable[Any], dst_type: type) -> tuple[Any, ...]:
    return tuple(map(dst_type, inputs))


def to_ntuple(n: int) -> Callable[[Any], Any]:
    """A function that turns a scalar into a tuple of `n`, and returns an iterable as it is."""
    return lambda x: x if isinstance(x, Iterable) else (x,) * n


to_1tuple, to_3tuple, to_4tuple = map(to_ntuple, (1, 3, 4))


def find_vcs_root(path: StrPath, markers: Iterable[str] = (".git",)) -> str | None:
    """The nearest folder at or above `path` that holds one of `markers`."""
    start, names = Path(os.path.abspath(os.path.expanduser(path))), list(markers)
    roots = (each for each in (start, *start.parents) if any((each / name).exists() for name in names))
    return next(map(str, roots), None)


def fopen(filepath: StrPath, *args: Any, **kwargs: Any) -> IO[Any]:
    return open(filepath, *args, **kwargs)


def has_method(obj: object, method: str) -> bool:
    return callable(getattr(obj, method, None))


def jit(func: Callable[..., Any] | None = None, *options: Any, **named_options: Any) -> Callable[..., Any]:
    """A decorator, bare or with options, that changes nothing: it compiled only under Parrots."""
    return jit if func is None else func


skip_no_elena = jit  # It skipped a test only under Parrots.


def check_prerequisites(
    prerequisites: str | Iterable[str],
    checker: Callable[[str], object],
    msg_tmpl: str = 'Prerequisites "{}" are required in method "{}" but not found, please install them first.',  # noqa: E501
) -> Callable[..., Any]:
    """A decorator that makes each call raise RuntimeError unless `checker` accepts every name."""
    names = [prerequisites] if isinstance(prerequisites, str) else list(prerequisites)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checking(*args: Any, **kwargs: Any) -> Any:
            if missing := [name for name in names if not checker(name)]:
                raise RuntimeError(msg_tmpl.format(", ".join(missing), function.__name__))
            return function(*args, **kwargs)

        return checking

    return decorate


def requires_executable(prerequisites: str | Iterable[str]) -> Callable[..., Any]:
    return check_prerequisites(prerequisites, shutil.which)


def requires_package(prerequisites: str | Iterable[str]) -> Callable[..., Any]:
    return check_prerequisites(prerequisites, _imports)


def _imports(module: str) -> bool:
    try:
        return bool(import_module(module))
    except ImportError:
        return False
