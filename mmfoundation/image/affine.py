"""Flipping, rotating, shearing and shifting. Each keeps the dtype and the channel axis."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmfoundation.image._arrays import (
    CV2_DTYPES,
    CV2_FILTERS,
    border_fill,
    check_choice,
    check_image,
    dense,
    saturate,
    usual_fill,
)

__all__ = ["imflip", "imflip_", "imrotate", "imshear", "imtranslate"]

_FLIPPED_AXES = {"horizontal": (1,), "vertical": (0,), "diagonal": (0, 1)}
_MATRIX_ROWS = {"horizontal": 0, "vertical": 1}
_IDENTITY = np.eye(2, 3, dtype=np.float32)
_BORDERS = {
    name: getattr(cv2, f"BORDER_{name.upper()}")
    for name in ("constant", "replicate", "reflect", "reflect_101", "wrap")
}


def imflip(img: np.ndarray, direction: str = "horizontal") -> np.ndarray:
    """Return a mirrored view of an (H, W, ...) array: "horizontal", "vertical", or "diagonal" for both."""
    check_choice("direction", direction, _FLIPPED_AXES)
    return np.flip(img, _FLIPPED_AXES[direction])


def imflip_(img: np.ndarray, direction: str = "horizontal") -> np.ndarray:
    """Do `imflip` in place, and return the image."""
    flipped = imflip(img, direction)
    if img.size and img.flags.carray and img.dtype in CV2_DTYPES and img.shape[2:] in ((), (3,)):
        cv2.flip(img, {"horizontal": 1, "vertical": 0, "diagonal": -1}[direction], img)  # Much faster.
    else:
        img[...] = flipped
    return img


def imrotate(
    img: np.ndarray,
    angle: float,
    center: Sequence[float] | None = None,
    scale: float = 1.0,
    border_value: ArrayLike = 0,
    interpolation: str = "bilinear",
    auto_bound: bool = False,
    border_mode: str = "constant",
) -> np.ndarray:
    """Rotate an image clockwise.

    Args:
        img: Shape (H, W) or (H, W, C).
        angle: In degrees.
        center: The (x, y) that stays in place; by default the middle of the image.
        scale: A zoom about the same point.
        border_value: The "constant" fill: one number for all channels, or one for each. As in OpenCV, a
            grey image takes the first of a colour, and a BGRA image adds a zero to it.
        interpolation: "nearest", "bilinear", "bicubic", "area" or "lanczos".
        auto_bound: Size the result to hold the whole rotated image. It takes no `center`.
        border_mode: "constant", "replicate", "reflect", "reflect_101" or "wrap", as in OpenCV.
    """
    check_image(img)
    if auto_bound and center is not None:
        raise ValueError(f"auto_bound chooses the centre itself, got center={center}")
    size: Sequence[int] = img.shape[1::-1]
    x, y = ((size[0] - 1) / 2, (size[1] - 1) / 2) if center is None else center
    matrix = cv2.getRotationMatrix2D((float(x), float(y)), -float(angle), float(scale))
    if auto_bound:
        bounds = (np.abs(matrix[:, :2]) * size).sum(axis=1)
        matrix[:, 2] += (bounds - size) / 2
        size = [max(round(side), 1) for side in bounds.tolist()]
    return _warp(img, matrix, border_value, interpolation, border_mode, size)


def imshear(
    img: np.ndarray,
    magnitude: float,
    direction: str = "horizontal",
    border_value: ArrayLike = 0,
    interpolation: str = "bilinear",
) -> np.ndarray:
    """Move each pixel right by `magnitude * y`, or with "vertical" down by `magnitude * x`.

    The other arguments are those of `imrotate`.
    """
    check_choice("direction", direction, _MATRIX_ROWS)
    matrix, row = _IDENTITY.copy(), _MATRIX_ROWS[direction]
    matrix[row, 1 - row] = magnitude
    return _warp(img, matrix, border_value, interpolation)


def imtranslate(
    img: np.ndarray,
    offset: float,
    direction: str = "horizontal",
    border_value: ArrayLike = 0,
    interpolation: str = "bilinear",
) -> np.ndarray:
    """Move an image right by `offset` pixels, or with "vertical" down.

    The other arguments are those of `imrotate`.
    """
    check_choice("direction", direction, _MATRIX_ROWS)
    matrix = _IDENTITY.copy()
    matrix[_MATRIX_ROWS[direction], 2] = offset
    return _warp(img, matrix, border_value, interpolation)


def _warp(
    img: np.ndarray,
    matrix: np.ndarray,
    border_value: ArrayLike,
    interpolation: str,
    border_mode: str = "constant",
    size: Sequence[int] | None = None,
) -> np.ndarray:
    check_choice("interpolation", interpolation, CV2_FILTERS)
    check_choice("border_mode", border_mode, _BORDERS)
    modes = CV2_FILTERS[interpolation], _BORDERS[border_mode]
    if usual := usual_fill(border_value, img):
        return cv2.warpAffine(img, matrix, size or img.shape[1::-1], None, *modes, usual)
    check_image(img)
    if not img.size:
        raise ValueError(f"cannot warp an empty image of shape {img.shape}")
    width, height = size or img.shape[1::-1]
    fill = border_fill("border_value", border_value, img)
    source = dense(img) if img.dtype in CV2_DTYPES else img.astype(np.float64)
    if len(fill) <= 4:
        warped = cv2.warpAffine(source, matrix, (width, height), None, *modes, fill)
    else:
        # OpenCV takes four fill values, and only its simple filters take more than four channels.
        step = 128 if interpolation not in ("bicubic", "lanczos") and len(set(fill)) == 1 else 4
        parts = ((source[..., at : at + step], fill[at : at + 4]) for at in range(0, len(fill), step))
        warped = np.dstack(
            [
                cv2.warpAffine(part, matrix, (width, height), None, *modes, (some * 4)[:4])
                for part, some in parts
            ]
        )
    warped = warped.reshape(height, width, *img.shape[2:])
    return warped if warped.dtype == img.dtype else saturate(warped, img.dtype)
