"""Steps of the augmentations that give the same pixels with fewer copies."""

import copy
from typing import Any

import cv2
import numpy as np

from mmfoundation.image._arrays import dense

__all__ = ["copy_of_sample", "dense", "hsv_levels", "hsv_with_levels", "mean_of_two"]


def copy_of_sample(sample: Any, share_images: bool = False) -> Any:
    """A deep copy that shares the raw annotation's polygons, thousands of floats that nothing changes."""
    if not isinstance(sample, dict):
        return copy.deepcopy(sample)
    parts = [part for part in (sample, *sample.get("mix_results", ())) if isinstance(part, dict)]
    raw = [each for part in parts for each in (part.get("ann_info"), *part.get("instances", ()))]
    polygons = [each.get(key) for each in raw if isinstance(each, dict) for key in ("mask", "masks")]
    shared: list[Any] = [each for each in polygons if isinstance(each, list)]
    shared += [part.get("img") for part in parts if share_images]
    return copy.deepcopy(sample, {id(each): each for each in shared})


def hsv_levels(img: np.ndarray) -> np.ndarray:
    """An HSV image of 256 pixels, one for each level, to be shifted in place of the 8-bit BGR image `img`."""
    if img.dtype != np.uint8:
        return cv2.cvtColor(img, cv2.COLOR_BGR2HSV).astype(np.int16)
    return np.arange(256, dtype=np.int16).repeat(3).reshape(1, 256, 3)


def hsv_with_levels(img: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`img` in HSV, shifted as the result of `hsv_levels` has been."""
    levels = levels.astype(img.dtype)
    return cv2.LUT(cv2.cvtColor(img, cv2.COLOR_BGR2HSV), levels) if img.dtype == np.uint8 else levels


def mean_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """8-bit images give an 8-bit mean, rounded down."""
    if first.dtype == second.dtype == np.uint8:
        return (first & second) + ((first ^ second) >> 1)
    return (first.astype(np.float32) + second.astype(np.float32)) / 2
