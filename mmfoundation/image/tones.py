"""Mapping each level, from 0 to 255, to another."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from mmfoundation.image._arrays import CV2_DTYPES, check_image, count_channels, dense
from mmfoundation.utils import to_2tuple

__all__ = ["auto_contrast", "clahe", "imequalize", "iminvert", "lut_transform", "posterize", "solarize"]


def iminvert(img: np.ndarray) -> np.ndarray:
    """Return the negative, `255 - img`."""
    return 255 - img


def solarize(img: np.ndarray, thr: float = 128) -> np.ndarray:
    """Invert the values from `thr` up."""
    return np.where(img >= thr, iminvert(img), img)


def posterize(img: np.ndarray, bits: int) -> np.ndarray:
    """Keep the highest `bits` of the eight in each value."""
    if bits not in range(9):
        raise ValueError(f"bits must be an integer from 0 to 8, got {bits!r}")
    dropped = 8 - int(bits)
    return img & (0xFF >> dropped << dropped) if img.dtype == np.uint8 else img >> dropped << dropped


def imequalize(img: np.ndarray) -> np.ndarray:
    """Flatten the histogram of each channel."""
    return _map_channels(img, ImageOps.equalize)


def auto_contrast(img: np.ndarray, cutoff: float | Sequence[float] = 0) -> np.ndarray:
    """Stretch each channel to span 0 to 255.

    Args:
        img: Shape (H, W) or (H, W, C).
        cutoff: The percentage of pixels to ignore at each end, or at the (dark, light) ends.
    """
    dark, light = to_2tuple(cutoff)
    if min(dark, light) < 0 or dark + light >= 100:
        raise ValueError(f"cutoff must be percentages that leave some pixels, got {cutoff}")
    return _map_channels(img, lambda channel: ImageOps.autocontrast(channel, (dark, light)))


def lut_transform(img: np.ndarray, lut_table: ArrayLike) -> np.ndarray:
    """Replace each value with its entry in a table of 256, whose dtype the result has."""
    table = np.asarray(lut_table)
    if table.shape != (256,):
        raise ValueError(f"lut_table must have shape (256,), got {table.shape}")
    levels = _to_levels(img)
    if levels.size and table.dtype in CV2_DTYPES and count_channels(img) <= 4:
        return cv2.LUT(dense(levels), table).reshape(img.shape)
    return table.take(levels)


def clahe(img: np.ndarray, clip_limit: float = 40.0, tile_grid_size: Sequence[int] = (8, 8)) -> np.ndarray:
    """Equalise an (H, W) image tile by tile, with limited contrast, and return uint8.

    Args:
        img: One channel.
        clip_limit: The cap on a histogram's bins, as a multiple of their mean.
        tile_grid_size: The number of tiles (across, down).
    """
    levels = _to_levels(img)
    if img.ndim != 2:
        raise ValueError(f"img must have shape (H, W), got {img.shape}")
    if len(tile_grid_size) != 2 or min(tile_grid_size) < 1:  # OpenCV would divide by zero and crash.
        raise ValueError(f"tile_grid_size must be two positive integers, got {tile_grid_size}")
    return cv2.createCLAHE(clip_limit, tile_grid_size).apply(levels)


def _map_channels(img: np.ndarray, function: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    channels = np.atleast_3d(_to_levels(img)).transpose(2, 0, 1)
    mapped = np.dstack([np.asarray(function(Image.fromarray(channel))) for channel in channels])
    return mapped.reshape(img.shape).astype(img.dtype, copy=False)


def _to_levels(img: np.ndarray) -> np.ndarray:
    check_image(img)
    if img.dtype != np.uint8 and not 0 <= img.min() <= img.max() <= 255:
        raise ValueError(f"img must hold values from 0 to 255, got {img.min()} to {img.max()}")
    return img.astype(np.uint8, copy=False)
