"""Functions that change pixel values and leave the geometry alone."""

import functools

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmfoundation.image._arrays import check_image, count_channels, dense, per_channel, repeat_pixel
from mmfoundation.image.colorspace import bgr2rgb, rgb2bgr

__all__ = ["imdenormalize", "imnormalize", "imnormalize_"]


def imnormalize(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_rgb: bool = True) -> np.ndarray:
    """Return `(img - mean) / std` as float32.

    Args:
        img: An image of any dtype.
        mean: One number, or one for each channel, in the channel order of the result.
        std: Likewise.
        to_rgb: Turn BGR into RGB first. A one-channel image has no order to turn.
    """
    check_image(img)
    if img.dtype != np.uint8 or not img.size or count_channels(img) not in (1, 3):
        return imnormalize_(dense(img).astype(np.float32, order="C"), mean, std, to_rgb)
    table = _normalized_levels(
        per_channel("mean", mean, img).tobytes(), per_channel("std", std, img).tobytes()
    )
    levels = bgr2rgb(img) if to_rgb and count_channels(img) == 3 else dense(img)
    return cv2.LUT(levels, table).reshape(img.shape)


@functools.lru_cache(maxsize=8)
def _normalized_levels(mean: bytes, std: bytes) -> np.ndarray:
    """What each of the 256 levels becomes in each channel. Looking that up takes one pass, not three."""
    offset, scale = np.frombuffer(mean), np.frombuffer(std)
    levels = np.arange(256, dtype=np.float32).reshape(1, 256, 1).repeat(offset.size, axis=2)
    return imnormalize_(levels, offset, scale, to_rgb=False)


def imnormalize_(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_rgb: bool = True) -> np.ndarray:
    """Do `imnormalize` in place on a floating-point image, and return it."""
    offset, scale = _statistics(img, mean, std, to_rgb)
    if not scale.all():
        raise ValueError(f"std must not be zero, got {std!r}")
    np.subtract(
        bgr2rgb(img) if to_rgb and count_channels(img) == 3 else img, repeat_pixel(offset, img), out=img
    )
    img *= repeat_pixel(1 / scale, img)  # Dividing would round differently from mmcv.
    return img


def imdenormalize(img: np.ndarray, mean: ArrayLike, std: ArrayLike, to_bgr: bool = True) -> np.ndarray:
    """Undo `imnormalize`: return `img * std + mean` in the floating-point dtype of `img`."""
    offset, scale = _statistics(img, mean, std, to_bgr)
    restored = img * repeat_pixel(scale, img)
    restored += repeat_pixel(offset, img)
    return rgb2bgr(restored) if to_bgr and count_channels(img) == 3 else restored


def _statistics(img: np.ndarray, mean: ArrayLike, std: ArrayLike, swap: bool) -> tuple[np.ndarray, ...]:
    check_image(img)
    if img.dtype.kind != "f":
        raise TypeError(f"img must be floating point, got {img.dtype}")
    if swap and count_channels(img) not in (1, 3):
        raise ValueError(f"cannot swap BGR and RGB in shape {img.shape}; set to_rgb or to_bgr to False")
    return per_channel("mean", mean, img), per_channel("std", std, img)
