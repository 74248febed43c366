"""What numpy had."""

import math
import warnings
from typing import Any

import numpy as np

__all__ = [
    "NINF",
    "AxisError",
    "ComplexWarning",
    "VisibleDeprecationWarning",
    "array",
    "asfarray",
    "asscalar",
    "fromstring",
    "in1d",
    "math",
    "sctypes",
    "trapz",
    "warnings",
]

_exceptions: Any = getattr(np, "exceptions", np)  # new in numpy 1.25
AxisError = _exceptions.AxisError
ComplexWarning = _exceptions.ComplexWarning
VisibleDeprecationWarning = _exceptions.VisibleDeprecationWarning

NINF = -np.inf
trapz = getattr(np, "trapezoid", None) or vars(np)["trapz"]
sctypes = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


def array(*args: Any, copy: bool, **options: Any) -> np.ndarray:
    """`np.array(copy=False)`, which meant "only if need be"."""
    if_need_be = None if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else False
    return np.array(*args, copy=copy or if_need_be, **options)


def asfarray(a: Any, dtype: Any = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def asscalar(a: Any) -> Any:
    return a.item()


def in1d(ar1: Any, ar2: Any, *args: Any, **options: Any) -> np.ndarray:
    return np.isin(ar1, ar2, *args, **options).ravel()


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()
