"""Checks and casts that the image functions share."""

import functools
from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

__all__ = [
    "CV2_DTYPES",
    "CV2_FILTERS",
    "border_fill",
    "check_choice",
    "check_color",
    "check_image",
    "count_channels",
    "dense",
    "per_channel",
    "repeat_pixel",
    "saturate",
    "survives_as",
    "usual_channels",
    "usual_fill",
]

CV2_FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
CV2_DTYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))
_PLAIN = frozenset((int, float))
# By dtype, the shape of a pixel, and the strides within a row.
_USUAL_CHANNELS = {(dtype, (), (dtype.itemsize,)): 1 for dtype in CV2_DTYPES} | {
    (dtype, (3,), (3 * dtype.itemsize, dtype.itemsize)): 3 for dtype in CV2_DTYPES
}


def usual_channels(img: Any) -> int:
    """1 or 3 for an image that can go straight to OpenCV, and 0 for anything else.

    On a small image, the checks and casts for the other cases would take as long as the work.
    """
    is_filled = type(img) is np.ndarray and img.size
    return _USUAL_CHANNELS.get((img.dtype, img.shape[2:], img.strides[1:]), 0) if is_filled else 0


def usual_fill(value: Any, img: object) -> tuple[float, ...] | None:
    """`border_fill` for such an image and for plain numbers. Otherwise None."""
    if not (channels := usual_channels(img)):
        return None
    if type(value) in _PLAIN:
        return (value,) * channels
    is_usual = type(value) is tuple and len(value) == channels and _PLAIN.issuperset(map(type, value))
    return value if is_usual else None


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_image(img: object) -> None:
    if not isinstance(img, np.ndarray):
        raise TypeError(f"img must be a numpy array, got {type(img).__name__}")
    if img.ndim not in (2, 3):
        raise ValueError(f"img must have shape (H, W) or (H, W, C), got {img.shape}")


def check_color(img: np.ndarray) -> None:
    check_image(img)
    if count_channels(img) != 3:
        raise ValueError(f"img must have shape (H, W, 3), got {img.shape}")


def count_channels(img: np.ndarray) -> int:
    return img.shape[2] if img.ndim == 3 else 1


def dense(img: np.ndarray) -> np.ndarray:
    """Copy a left-right mirrored view with OpenCV, many times faster than numpy. Others are returned."""
    if img.strides[1] >= 0 or not img.size or img.dtype not in CV2_DTYPES or count_channels(img) > 4:
        return img
    if img.strides[0] < 0:
        return cv2.flip(img[::-1, ::-1], -1).reshape(img.shape)
    return cv2.flip(img[:, ::-1], 1).reshape(img.shape)


def per_channel(name: str, value: ArrayLike, img: np.ndarray) -> list[float]:
    """Return one float for each channel of `img`, from as many numbers or from one, even repeated."""
    channels = count_channels(img)
    if type(value) in _PLAIN:  # On a small image, numpy would take longer here than OpenCV's work.
        return [float(value)] * channels  # type: ignore[arg-type]
    if type(value) is tuple and _PLAIN.issuperset(map(type, value)):
        values = list(map(float, value))
    elif (array := np.asarray(value)).dtype.kind in "biuf":
        values = array.astype(float).ravel().tolist()
    else:
        raise TypeError(f"{name} must be a number or a sequence of numbers, got {value!r}")
    if len(values) == channels:
        return values
    if len(set(values)) != 1:
        raise ValueError(f"{name} has {len(values)} values, but the image has {channels} channel(s)")
    return values[:1] * channels


def border_fill(name: str, value: ArrayLike, img: np.ndarray) -> list[float]:
    """Like `per_channel`, but as in OpenCV a colour also fits grey, by its first value, and BGRA, with 0."""
    if isinstance(value, (tuple, list)) and len(value) == 3 and count_channels(img) in (1, 4):
        value = (*value, 0)[: count_channels(img)]
    return per_channel(name, value, img)


def repeat_pixel(pixel: ArrayLike, img: np.ndarray) -> np.ndarray:
    """Return a row of `img` filled with `pixel`. numpy broadcasts a row much faster than three numbers."""
    return np.full(img.shape[1:], saturate(pixel, img.dtype))


def saturate(values: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Cast as OpenCV does: to an integer type by rounding and clipping, where numpy truncates and wraps."""
    if dtype.kind == "f":
        return np.asarray(values).astype(dtype)
    low, high = _limits(dtype)
    rounded = np.asarray(np.rint(values))
    return rounded.clip(low, high, out=rounded).astype(dtype)


@functools.cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def survives_as(img: np.ndarray, dtype: DTypeLike) -> bool:
    """Whether rounding to an integer type keeps the picture: nothing is clipped, nor is it all fractions."""
    low, high, limits = float(img.min()), float(img.max()), np.iinfo(dtype)  # type: ignore[type-var]
    if not limits.min - 0.5 <= low <= high <= limits.max + 0.5:
        return False
    return high > 1 or img.dtype.kind != "f" or bool((img == np.rint(img)).all())
