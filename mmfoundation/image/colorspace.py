"""Conversions between colour spaces."""

import cv2
import numpy as np

from mmfoundation.image._arrays import check_image, count_channels

__all__ = ["bgr2rgb", "rgb2bgr"]


def bgr2rgb(img: np.ndarray) -> np.ndarray:
    """Return an (H, W, 3) copy of a BGR or BGRA image, in RGB order."""
    check_image(img)
    if count_channels(img) not in (3, 4):
        raise ValueError(f"a colour image has shape (H, W, 3) or (H, W, 4), got {img.shape}")
    if img.size and img.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(img, cv2.COLOR_BGR2RGB)
    return img[..., 2::-1].copy()


def rgb2bgr(img: np.ndarray) -> np.ndarray:
    """Return an (H, W, 3) copy of an RGB or RGBA image, in BGR order."""
    return bgr2rgb(img)
