"""Adjusting BGR images with values from 0 to 255. A `factor` of 1 changes nothing, and more exaggerates.

`backend` is "cv2" (the default, whatever `use_backend` says) or "pillow", which takes only uint8 colour
images. The two round differently. Pillow, and `adjust_hue` with either, drop the alpha of a BGRA image.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageEnhance

from mmfoundation.image._arrays import check_choice, check_color, check_image
from mmfoundation.image.colorspace import bgr2gray, bgr2rgb, gray2bgr, imconvert, rgb2bgr

__all__ = [
    "adjust_brightness",
    "adjust_color",
    "adjust_contrast",
    "adjust_hue",
    "adjust_lighting",
    "adjust_sharpness",
]

_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13


def adjust_brightness(img: np.ndarray, factor: float = 1.0, backend: str | None = None) -> np.ndarray:
    """Blend with black, which a `factor` of 0 gives. With cv2, `img` may have any shape."""
    if _is_pillow(backend):
        return _enhance(img, ImageEnhance.Brightness, factor)
    return _blend(img, np.zeros_like(img), factor)


def adjust_contrast(img: np.ndarray, factor: float = 1.0, backend: str | None = None) -> np.ndarray:
    """Blend an (H, W, 3) image with its mean grey, which a `factor` of 0 gives."""
    if _is_pillow(backend):
        return _enhance(img, ImageEnhance.Contrast, factor)
    check_color(img)
    gray = bgr2gray(img)
    return _blend(img, np.full_like(img, round(float(gray.sum()) / gray.size)), factor)


def adjust_color(
    img: np.ndarray, alpha: float = 1, beta: float | None = None, gamma: float = 0, backend: str | None = None
) -> np.ndarray:
    """Change the saturation of an (H, W, 3) image: return `alpha * img + beta * grey + gamma`.

    `beta` is `1 - alpha` by default. Pillow uses `alpha` alone.
    """
    if _is_pillow(backend):
        return _enhance(img, ImageEnhance.Color, alpha)
    check_color(img)
    beta = 1 - alpha if beta is None else beta
    return cv2.addWeighted(img, alpha, gray2bgr(bgr2gray(img)), beta, gamma).clip(0, 255)


def adjust_sharpness(img: np.ndarray, factor: float = 1.0, kernel: ArrayLike | None = None) -> np.ndarray:
    """Blend with the image filtered by a 2-D `kernel`, by default a slight blur."""
    check_image(img)
    weights = _SMOOTHING if kernel is None else np.asarray(kernel)
    if weights.ndim != 2:
        raise ValueError(f"kernel must have two dimensions, got shape {weights.shape}")
    return _blend(img, cv2.filter2D(img, -1, weights), factor)


def adjust_hue(img: np.ndarray, hue_factor: float, backend: str | None = None) -> np.ndarray:
    """Turn the hues of an (H, W, 3) image by a part of the circle, from -0.5 to 0.5, at 8-bit precision."""
    img = _without_alpha(img)
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    turn = np.uint8(int(hue_factor * 255) % 256)  # Adding it wraps around, as hue does.
    if _is_pillow(backend):
        hsv = np.array(_to_pillow(img).convert("HSV"))
        hsv[..., 0] += turn
        return _from_pillow(Image.frombytes("HSV", img.shape[1::-1], hsv.tobytes()))
    hsv = imconvert(img if img.dtype == np.uint8 else img.clip(0, 255).astype(np.uint8), "bgr", "hsv_full")
    hsv[..., 0] += turn
    return imconvert(hsv, "hsv", "bgr_full").astype(img.dtype, copy=False)


def adjust_lighting(
    img: np.ndarray, eigval: ArrayLike, eigvec: ArrayLike, alphastd: float = 0.1, to_rgb: bool = True
) -> np.ndarray:
    """Add AlexNet's lighting noise, drawn from numpy's global generator, and return unclipped float64.

    Args:
        img: Shape (H, W, 3).
        eigval: Shape (K,), the eigenvalues of the colours' covariance.
        eigvec: Shape (3, K), their eigenvectors, in the channel order of the result.
        alphastd: The standard deviation of each component's weight.
        to_rgb: Turn BGR into RGB first.
    """
    check_color(img)
    values, vectors = np.asarray(eigval), np.asarray(eigvec)
    if values.ndim != 1 or vectors.shape != (3, values.size):
        raise ValueError(f"eigval and eigvec must be (K,) and (3, K), got {values.shape} and {vectors.shape}")
    shift = (vectors * np.random.normal(0, alphastd, values.size) * values).sum(axis=1)
    return (bgr2rgb(img) if to_rgb else img).astype(np.float32) + shift


def _blend(img: np.ndarray, other: np.ndarray, factor: float) -> np.ndarray:
    blended = cv2.addWeighted(img.astype(np.float32), factor, other.astype(np.float32), 1 - factor, 0)
    return blended.clip(0, 255).astype(img.dtype).reshape(img.shape)  # Truncated, as in mmcv and Pillow.


def _is_pillow(backend: str | None) -> bool:
    check_choice("backend", backend or "cv2", ("cv2", "pillow"))
    return backend == "pillow"


def _enhance(img: np.ndarray, enhancer: Callable[[Image.Image], Any], factor: float) -> np.ndarray:
    return _from_pillow(enhancer(_to_pillow(img)).enhance(factor))


def _without_alpha(img: np.ndarray) -> np.ndarray:
    check_image(img)
    colors = img[..., :3] if img.shape[2:] == (4,) else img
    check_color(colors)
    return colors


def _to_pillow(img: np.ndarray) -> Image.Image:
    img = _without_alpha(img)
    if img.dtype != np.uint8:
        raise TypeError(f"the pillow backend takes uint8, got {img.dtype}")
    return Image.fromarray(bgr2rgb(img))


def _from_pillow(picture: Image.Image) -> np.ndarray:
    return rgb2bgr(np.asarray(picture.convert("RGB")))
