"""Conversions between colour spaces."""

import functools

import cv2
import numpy as np

from mmfoundation.image._arrays import check_image, count_channels, dense, saturate

__all__ = [
    "bgr2gray",
    "bgr2hls",
    "bgr2hsv",
    "bgr2rgb",
    "bgr2ycbcr",
    "gray2bgr",
    "gray2rgb",
    "hls2bgr",
    "hsv2bgr",
    "imconvert",
    "rgb2bgr",
    "rgb2gray",
    "rgb2ycbcr",
    "ycbcr2bgr",
    "ycbcr2rgb",
]

_COLOR_DTYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.float32)))  # What cvtColor takes.
# ITU-R BT.601 with Y in 16..235, to the digits that MATLAB publishes. Rows are inputs and columns outputs.
_RGB_TO_YCBCR = np.array([[65.481, -37.797, 112.0], [128.553, -74.203, -93.786], [24.966, 112.0, -18.214]])
_YCBCR_OFFSET = np.array([16.0, 128.0, 128.0])
_YCBCR_TO_RGB = np.array([[456621, 456621, 456621], [0, -153632, 791071], [625893, -318811, 0]]) / 1e8
_RGB_OFFSET = np.array([-222.921, 135.576, -276.836])


def imconvert(img: np.ndarray, src: str, dst: str) -> np.ndarray:
    """Convert between two of OpenCV's colour spaces, such as "bgr" and "lab"."""
    check_image(img)
    code = _conversion(src, dst)
    try:
        return cv2.cvtColor(dense(img), code)
    except cv2.error as error:
        raise ValueError(f"cannot convert {img.dtype} of shape {img.shape} from {src} to {dst}") from error


@functools.cache
def _conversion(src: str, dst: str) -> int:
    code = getattr(cv2, f"COLOR_{src}2{dst}".upper(), None)
    if code is None:
        raise ValueError(f"OpenCV has no conversion from {src!r} to {dst!r}")
    return code


def bgr2rgb(img: np.ndarray) -> np.ndarray:
    """Return an (H, W, 3) copy of a BGR, BGRA or grey image, in RGB order."""
    try:
        if img.ndim == 3 and img.flags.c_contiguous:
            return cv2.cvtColor(img, cv2.COLOR_BGR2RGB)
    except (AttributeError, cv2.error):
        pass  # The checks below take longer than converting a small image.
    check_image(img)
    if count_channels(img) not in (1, 3, 4):
        raise ValueError(f"img must have 1, 3 or 4 channels, got shape {img.shape}")
    if img.size and img.dtype in _COLOR_DTYPES:
        return cv2.cvtColor(dense(img), cv2.COLOR_BGR2RGB)
    return np.dstack([img] * 3) if count_channels(img) == 1 else img[..., 2::-1].copy()


def rgb2bgr(img: np.ndarray) -> np.ndarray:
    """Return an (H, W, 3) copy of an RGB, RGBA or grey image, in BGR order."""
    return bgr2rgb(img)


def bgr2gray(img: np.ndarray, keepdim: bool = False) -> np.ndarray:
    """Return the luma of a BGR image: (H, W), or (H, W, 1) with `keepdim`."""
    gray = imconvert(img, "bgr", "gray")
    return gray[..., None] if keepdim else gray


def rgb2gray(img: np.ndarray, keepdim: bool = False) -> np.ndarray:
    """Return the luma of an RGB image: (H, W), or (H, W, 1) with `keepdim`."""
    gray = imconvert(img, "rgb", "gray")
    return gray[..., None] if keepdim else gray


def gray2bgr(img: np.ndarray) -> np.ndarray:
    """Repeat an (H, W) or (H, W, 1) image in three channels."""
    return imconvert(img, "gray", "bgr")


def gray2rgb(img: np.ndarray) -> np.ndarray:
    """Repeat an (H, W) or (H, W, 1) image in three channels."""
    return imconvert(img, "gray", "rgb")


def bgr2hsv(img: np.ndarray) -> np.ndarray:
    """Convert to hue, saturation and value. Hue is in degrees for float32, and half of that for uint8."""
    return imconvert(img, "bgr", "hsv")


def hsv2bgr(img: np.ndarray) -> np.ndarray:
    """Undo `bgr2hsv`."""
    return imconvert(img, "hsv", "bgr")


def bgr2hls(img: np.ndarray) -> np.ndarray:
    """Convert to hue, lightness and saturation, with hue as in `bgr2hsv`."""
    return imconvert(img, "bgr", "hls")


def hls2bgr(img: np.ndarray) -> np.ndarray:
    """Undo `bgr2hls`."""
    return imconvert(img, "hls", "bgr")


def rgb2ycbcr(img: np.ndarray, y_only: bool = False) -> np.ndarray:
    """Convert to BT.601 YCbCr as MATLAB does, which is not JPEG's full-range YCrCb.

    Args:
        img: Shape (..., 3); uint8, or float32 in [0, 1]. The result has the same dtype and scale.
        y_only: Return Y alone, without the last axis.
    """
    return _to_ycbcr(img, _RGB_TO_YCBCR, y_only)


def bgr2ycbcr(img: np.ndarray, y_only: bool = False) -> np.ndarray:
    """Do `rgb2ycbcr` on a BGR image."""
    return _to_ycbcr(img, _RGB_TO_YCBCR[::-1], y_only)


def ycbcr2rgb(img: np.ndarray) -> np.ndarray:
    """Undo `rgb2ycbcr`. In uint8, colours that RGB cannot hold are clipped."""
    return _from_levels(_to_unit(img) * 255 @ _YCBCR_TO_RGB * 255 + _RGB_OFFSET, img.dtype)


def ycbcr2bgr(img: np.ndarray) -> np.ndarray:
    """Undo `bgr2ycbcr`. In uint8, colours that BGR cannot hold are clipped."""
    return ycbcr2rgb(img)[..., ::-1].copy()


def _to_ycbcr(img: np.ndarray, matrix: np.ndarray, y_only: bool) -> np.ndarray:
    outputs = 0 if y_only else slice(None)
    levels = _to_unit(img) @ matrix[:, outputs].copy()
    levels += _YCBCR_OFFSET[outputs]
    return _from_levels(levels, img.dtype)


def _to_unit(img: np.ndarray) -> np.ndarray:
    if img.dtype not in (np.uint8, np.float32):
        raise TypeError(f"img must be uint8 or float32, got {img.dtype}")
    if img.shape[-1:] != (3,):
        raise ValueError(f"img must have shape (..., 3), got {img.shape}")
    return np.divide(img, 255, dtype=np.float32) if img.dtype == np.uint8 else img


def _from_levels(levels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return saturate(levels if dtype == np.uint8 else levels / 255, dtype)
