"""Functions that change pixel values and leave the geometry alone."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmfoundation.image._arrays import (
    CV2_DTYPES,
    check_image,
    count_channels,
    dense,
    per_channel,
    repeat_pixel,
)
from mmfoundation.image.colorspace import bgr2rgb, rgb2bgr

__all__ = ["imdenormalize", "imnormalize", "imnormalize_"]


def imnormalize(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_rgb: bool = True) -> np.ndarray:
    """Return `(img - mean) / std` as float32.

    Args:
        img: An image of any dtype.
        mean: One number, or one for each channel, in the channel order of the result.
        std: Likewise.
        to_rgb: Turn BGR into RGB first. One channel has no order to turn, and four are left in
            theirs, which is what models trained on mmcv saw.
    """
    check_image(img)
    _check_swap(img, to_rgb)
    # Swapping first moves a quarter of the bytes that swapping floats would.
    ordered = bgr2rgb(img) if to_rgb and count_channels(img) == 3 else dense(img)
    return imnormalize_(ordered.astype(np.float32, order="C", copy=ordered is img), mean, std, to_rgb=False)


def imnormalize_(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_rgb: bool = True) -> np.ndarray:
    """Do `imnormalize` in place on a floating-point image, and return it."""
    offset, scale = _statistics(img, mean, std, to_rgb)
    if not all(scale):
        raise ValueError(f"std must not be zero, got {std!r}")
    gain = [1 / each for each in scale]  # Dividing would round differently from mmcv.
    ordered = bgr2rgb(img) if to_rgb and count_channels(img) == 3 else img
    # OpenCV is quicker, but cannot tell an image a few pixels across from a list of numbers.
    if img.flags.carray and img.dtype in CV2_DTYPES and len(gain) <= 4 and min(img.shape[:2]) > 4:
        # OpenCV applies a 1 x 1 array in double precision, which is how mmcv rounds one channel.
        operand: Any = tuple if len(gain) > 1 else np.atleast_2d
        cv2.subtract(ordered, operand(offset), img)
        cv2.multiply(img, operand(gain), img)
    else:
        np.subtract(ordered, repeat_pixel(offset, img), out=img)
        img *= repeat_pixel(gain, img)
    return img


def imdenormalize(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_bgr: bool = True) -> np.ndarray:
    """Undo `imnormalize`: return `img * std + mean` in the floating-point dtype of `img`."""
    offset, scale = _statistics(img, mean, std, to_bgr)
    restored = img * repeat_pixel(scale, img)
    restored += repeat_pixel(offset, img)
    return rgb2bgr(restored) if to_bgr and count_channels(img) == 3 else restored


def _statistics(img: np.ndarray, mean: ArrayLike, std: ArrayLike, swap: bool) -> tuple[list[float], ...]:
    check_image(img)
    if img.dtype.kind != "f":
        raise TypeError(f"img must be floating point, got {img.dtype}")
    _check_swap(img, swap)
    return per_channel("mean", mean, img), per_channel("std", std, img)


def _check_swap(img: np.ndarray, swap: bool) -> None:
    if swap and count_channels(img) not in (1, 3, 4):
        raise ValueError(f"cannot swap BGR and RGB in shape {img.shape}; set to_rgb or to_bgr to False")
