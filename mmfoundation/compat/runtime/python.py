"""What Python, `torch._six` and small libraries had."""

import inspect
import queue
import random
from collections import abc as container_abcs
from collections import namedtuple
from collections.abc import Sequence
from math import inf, nan
from numbers import Integral
from typing import Any

__all__ = [
    "PY3",
    "PY37",
    "container_abcs",
    "format_code",
    "get_cmap",
    "getargspec",
    "inf",
    "nan",
    "queue",
    "sample",
    "seed",
    "string_classes",
]

PY3 = PY37 = True
string_classes = (str, bytes)

_ArgSpec = namedtuple("_ArgSpec", "args varargs keywords defaults")


def getargspec(function: Any) -> _ArgSpec:
    return _ArgSpec(*inspect.getfullargspec(function)[:4])


def seed(a: Any = None, version: int = 2) -> None:
    """`random.seed`, which used to take the hash of any other object."""
    is_taken = a is None or isinstance(a, int | float | str | bytes | bytearray)
    random.seed(a if is_taken else int(a) if isinstance(a, Integral) else hash(a), version)


def sample(population: Any, k: int, **options: Any) -> list[Any]:
    return random.sample(population if isinstance(population, Sequence) else tuple(population), k, **options)


def get_cmap(name: Any = None, lut: int | None = None) -> Any:
    from matplotlib import pyplot

    return pyplot.get_cmap(name, lut)


def format_code(*args: Any, verify: bool = False, **options: Any) -> Any:
    from yapf.yapflib.yapf_api import FormatCode

    return FormatCode(*args, **options)
