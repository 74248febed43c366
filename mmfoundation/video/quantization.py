"""Storing real numbers as the indices of equal bins."""

from numbers import Integral

import numpy as np
from numpy.typing import DTypeLike

__all__ = ["dequantize", "quantize"]


def quantize(
    arr: np.ndarray, min_val: float, max_val: float, levels: int, dtype: DTypeLike = np.int64
) -> np.ndarray:
    """Split a range into `levels` bins and return each value's. Values beyond it take the outer bins."""
    _check_bins(min_val, max_val, levels)
    if np.dtype(dtype).kind in "iu" and levels - 1 > np.iinfo(np.dtype(dtype).name).max:
        raise ValueError(f"{np.dtype(dtype)} cannot hold {levels} levels")
    offsets = np.clip(arr * 1.0, min_val, max_val) - min_val  # As floats, which cannot wrap around.
    return np.floor(levels * offsets / (max_val - min_val)).clip(0, levels - 1).astype(dtype)


def dequantize(
    arr: np.ndarray, min_val: float, max_val: float, levels: int, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Undo `quantize`: return the middle of each bin."""
    _check_bins(min_val, max_val, levels)
    middles = np.asarray(arr + 0.5, dtype)
    return min_val + middles * (max_val - min_val) / levels


def _check_bins(min_val: float, max_val: float, levels: int) -> None:
    if not isinstance(levels, Integral) or levels < 2:
        raise ValueError(f"levels must be an integer of at least 2, got {levels!r}")
    if not min_val < max_val:
        raise ValueError(f"min_val must be below max_val, got {min_val} and {max_val}")
