"""Resizing and padding. A `size` is (width, height); a `shape` is (height, width)."""

import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from mmfoundation.image._arrays import (
    CV2_DTYPES,
    CV2_FILTERS,
    border_fill,
    check_choice,
    check_image,
    count_channels,
    dense,
    repeat_pixel,
    saturate,
    usual_channels,
    usual_fill,
)
from mmfoundation.utils import to_2tuple

__all__ = [
    "impad",
    "impad_to_multiple",
    "imrescale",
    "imresize",
    "imresize_like",
    "imresize_to_multiple",
    "rescale_size",
    "scale_size",
]

_CV2_BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}
_PILLOW_FILTERS = {name.lower(): member for name, member in Image.Resampling.__members__.items()}


def imresize(
    img: np.ndarray,
    size: Sequence[int],
    return_scale: bool = False,
    interpolation: str = "bilinear",
    out: np.ndarray | None = None,
    backend: str | None = None,
) -> Any:
    """Resize an image, keeping its dtype and its channel axis.

    Args:
        img: Shape (H, W) or (H, W, C).
        size: The new (width, height).
        return_scale: Return `(image, width_scale, height_scale)` instead of the image alone.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos"; also "area" with cv2, and "box" or
            "hamming" with Pillow.
        out: An array of the result's shape and dtype, to fill and return.
        backend: "cv2" (the default, whatever `use_backend` says) or "pillow", which takes only uint8.
    """
    if out is None and backend in (None, "cv2") and usual_channels(img):
        try:
            resized = cv2.resize(img, size, None, 0, 0, CV2_FILTERS[interpolation])
            return (resized, size[0] / img.shape[1], size[1] / img.shape[0]) if return_scale else resized
        except (cv2.error, KeyError, TypeError):
            pass  # The checks below name the cause.
    check_image(img)
    if not img.size:
        raise ValueError(f"cannot resize an empty image of shape {img.shape}")
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        width = height = 0
    if width < 1 or height < 1:
        raise ValueError(f"size must be two positive integers (width, height), got {size}")
    shape = (height, width, *img.shape[2:])
    if out is not None and (out.shape, out.dtype) != (shape, img.dtype):
        raise ValueError(f"out must be {img.dtype} of shape {shape}, got {out.dtype} of shape {out.shape}")
    backend = backend or "cv2"
    check_choice("backend", backend, _RESIZERS)

    resized = _RESIZERS[backend](img, (width, height), interpolation).reshape(shape)
    if out is not None:
        out[...] = resized
        resized = out
    return (resized, width / img.shape[1], height / img.shape[0]) if return_scale else resized


def _resize_with_cv2(img: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    check_choice("interpolation", interpolation, CV2_FILTERS)
    if count_channels(img) > (4 if interpolation == "area" else 128):  # OpenCV's limits
        return np.dstack([_resize_with_cv2(half, size, interpolation) for half in np.array_split(img, 2, 2)])
    if interpolation == "nearest" and img.ndim == 2 and img.dtype == np.uint8 and _is_large_by_columns(img):
        # As pycocotools decodes masks. Copying whole columns and then whole rows beats picking each pixel.
        rows, columns = _nearest_indices(img, size)
        return cv2.transpose(img.T.take(columns, axis=0)).take(rows, axis=0)
    if img.dtype in CV2_DTYPES:
        return cv2.resize(dense(img), size, interpolation=CV2_FILTERS[interpolation])
    if interpolation != "nearest":
        return saturate(_resize_with_cv2(img.astype(np.float64), size, interpolation), img.dtype)
    # Resize the indices rather than the values, so that labels of any type come through exactly.
    rows, columns = _nearest_indices(img, size)
    return img.take(rows, axis=0).take(columns, axis=1)


def _is_large_by_columns(img: np.ndarray) -> bool:
    return img.flags.f_contiguous and img.size >= 1 << 15


def _nearest_indices(img: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """The rows and the columns that OpenCV picks."""
    return [
        _resize_with_cv2(np.arange(old, dtype=np.float64)[None], (new, 1), "nearest")[0].astype(np.intp)
        for old, new in zip(img.shape[:2], size[::-1], strict=True)
    ]


def _resize_with_pillow(img: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    check_choice("interpolation", interpolation, _PILLOW_FILTERS)
    if img.dtype != np.uint8 or count_channels(img) > 4:
        raise TypeError(f"Pillow resizes uint8 with up to 4 channels, got {img.dtype} of shape {img.shape}")
    picture = Image.fromarray(img.reshape(img.shape[:2]) if count_channels(img) == 1 else img)
    return np.array(picture.resize(size, _PILLOW_FILTERS[interpolation]))


_RESIZERS = {"cv2": _resize_with_cv2, "pillow": _resize_with_pillow}


def imresize_like(
    img: np.ndarray,
    dst_img: np.ndarray,
    return_scale: bool = False,
    interpolation: str = "bilinear",
    backend: str | None = None,
) -> Any:
    """Do `imresize` to the width and height of `dst_img`."""
    return imresize(img, dst_img.shape[1::-1], return_scale, interpolation, backend=backend)


def imresize_to_multiple(
    img: np.ndarray,
    divisor: int | Sequence[int],
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    keep_ratio: bool = False,
    return_scale: bool = False,
    interpolation: str = "bilinear",
    out: np.ndarray | None = None,
    backend: str | None = None,
) -> Any:
    """Do `imresize` to `size` or by `scale_factor`, with each side rounded up to a multiple of `divisor`.

    Each of the three is one number or a (width, height) pair. With `keep_ratio`, `size` holds limits as
    in `rescale_size`.
    """
    check_image(img)
    if (size is None) == (scale_factor is None):
        raise ValueError(f"give either size or scale_factor, got size={size} and scale_factor={scale_factor}")
    if min(to_2tuple(divisor)) < 1:
        raise ValueError(f"divisor must be positive, got {divisor}")
    old_size = img.shape[1::-1]
    if size is None:
        sides = scale_size(old_size, scale_factor)
    else:
        sides = rescale_size(old_size, to_2tuple(size)) if keep_ratio else to_2tuple(size)
    rounded = [math.ceil(side / step) * step for side, step in zip(sides, to_2tuple(divisor), strict=True)]
    return imresize(img, rounded, return_scale, interpolation, out, backend)


def scale_size(size: Sequence[int], scale: Any) -> tuple[int, ...]:
    """Multiply a (width, height) by one factor or by two, and round halves up. No side shrinks to nothing."""
    (width, height), (across, down) = size, to_2tuple(scale)
    return _scale_side(width, float(across)), _scale_side(height, float(down))


def _scale_side(side: int, factor: float) -> int:
    return int(side * factor + 0.5) or int(side * factor > 0)


def rescale_size(old_size: Sequence[int], scale: float | Sequence[int], return_scale: bool = False) -> tuple:
    """Scale a (width, height), keeping its aspect ratio.

    Args:
        old_size: (width, height).
        scale: A factor; or limits on the long and the short side, in either order, for the largest size
            within both.
        return_scale: Return `(size, factor)` instead of the size alone.
    """
    if isinstance(scale, (tuple, list)) and len(scale) == 2:
        factor = min(max(scale) / max(old_size), min(scale) / min(old_size))
    elif isinstance(scale, (float, Real)):
        factor = scale
    else:
        raise TypeError(f"scale must be a number or a pair of side lengths, got {scale!r}")
    if not factor > 0:
        raise ValueError(f"scale must be positive, got {scale}")
    size = _scale_side(old_size[0], float(factor)), _scale_side(old_size[1], float(factor))
    return (size, factor) if return_scale else size


def imrescale(
    img: np.ndarray,
    scale: float | Sequence[int],
    return_scale: bool = False,
    interpolation: str = "bilinear",
    backend: str | None = None,
) -> Any:
    """Resize an image to the size that `rescale_size` gives; with `return_scale`, return (image, factor)."""
    check_image(img)
    size, factor = rescale_size(img.shape[1::-1], scale, return_scale=True)
    resized = imresize(img, size, interpolation=interpolation, backend=backend)
    return (resized, factor) if return_scale else resized


def impad(
    img: np.ndarray,
    shape: Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    pad_val: ArrayLike = 0,
    padding_mode: str = "constant",
) -> np.ndarray:
    """Pad an image, keeping its dtype and its channel axis. Give either `shape` or `padding`.

    Args:
        img: Shape (H, W) or (H, W, C).
        shape: The (height, width) to reach by padding at the bottom and the right. Nothing is cropped.
        padding: One width for all sides, (left and right, top and bottom), or (left, top, right, bottom).
        pad_val: The "constant" fill: one number for all channels, or one for each; see `imrotate`.
        padding_mode: "constant", "edge", "reflect" or "symmetric", as in `numpy.pad`.
    """
    if padding is None and padding_mode == "constant" and (fill := usual_fill(pad_val, img)):
        try:
            bottom, right = shape[0] - len(img), shape[1] - img.shape[1]  # type: ignore[index]
            if bottom >= 0 and right >= 0:
                return cv2.copyMakeBorder(img, 0, bottom, 0, right, cv2.BORDER_CONSTANT, None, fill)
        except (IndexError, TypeError, cv2.error):
            pass  # The checks below name the cause.
    check_image(img)
    check_choice("padding_mode", padding_mode, _CV2_BORDERS)
    if (shape is None) == (padding is None):
        raise ValueError(f"give either shape or padding, got shape={shape} and padding={padding}")
    if shape is None:
        return _pad(img, _four_sides(padding), pad_val, padding_mode)
    try:
        bottom, right = operator.index(shape[0]) - len(img), operator.index(shape[1]) - img.shape[1]
    except (IndexError, TypeError):
        raise ValueError(f"shape must start with two integers (height, width), got {shape}") from None
    return _pad(img, (0, 0, max(right, 0), max(bottom, 0)), pad_val, padding_mode)


def _pad(img: np.ndarray, sides: Sequence[int], pad_val: ArrayLike, padding_mode: str) -> np.ndarray:
    left, top, right, bottom = sides
    if usual := usual_fill(pad_val, img):
        return cv2.copyMakeBorder(img, top, bottom, left, right, _CV2_BORDERS[padding_mode], None, usual)
    height, width = img.shape[:2]
    padded_shape = (top + height + bottom, left + width + right, *img.shape[2:])
    fill = border_fill("pad_val", pad_val, img) if padding_mode == "constant" else [0]

    if img.size and img.dtype in CV2_DTYPES and count_channels(img) <= 4:
        border = _CV2_BORDERS[padding_mode]
        return cv2.copyMakeBorder(dense(img), top, bottom, left, right, border, value=fill).reshape(
            padded_shape
        )
    if padding_mode != "constant":
        widths = [(top, bottom), (left, right), (0, 0)][: img.ndim]
        return np.pad(img, widths, padding_mode)  # type: ignore[call-overload]
    padded = np.empty(padded_shape, img.dtype)
    padded[:] = repeat_pixel(fill, padded)
    padded[top : top + height, left : left + width] = img
    return padded


def _four_sides(padding: Any) -> list[int]:
    try:
        sides = list(map(operator.index, padding if type(padding) is tuple else np.ravel(padding)))
    except TypeError:
        sides = []
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise ValueError(f"padding must be 1, 2 or 4 non-negative integers, got {padding}")
    return sides * (4 // len(sides))


def impad_to_multiple(img: np.ndarray, divisor: int, pad_val: ArrayLike = 0) -> np.ndarray:
    """Pad at the bottom and the right until `divisor` divides the height and the width."""
    check_image(img)
    if not isinstance(divisor, (int, np.integer)) or divisor < 1:
        raise ValueError(f"divisor must be a positive integer, got {divisor}")
    height, width = img.shape[:2]
    return _pad(img, (0, 0, -width % divisor, -height % divisor), pad_val, "constant")
