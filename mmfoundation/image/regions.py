"""Taking rectangles out of an image, and blanking them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmfoundation.image._arrays import check_image, per_channel, saturate
from mmfoundation.utils import to_2tuple

__all__ = ["cutout", "imcrop"]


def imcrop(img: np.ndarray, bboxes: ArrayLike, scale: float = 1.0, pad_fill: ArrayLike | None = None) -> Any:
    """Crop one box, or a list of patches from several.

    Args:
        img: Shape (H, W, ...).
        bboxes: Shape (4,) or (N, 4), as (x1, y1, x2, y2). The pixel at (x2, y2) is included.
        scale: Grows each box about its centre.
        pad_fill: What lies outside the image: one number for all channels, or one for each. Without it,
            boxes are clipped to the image and the patches are views.
    """
    boxes = np.asarray(bboxes)
    if boxes.ndim not in (1, 2) or boxes.shape[-1] != 4:
        raise ValueError(f"bboxes must have shape (4,) or (N, 4), got {boxes.shape}")
    if boxes.dtype.kind not in "iu" and not all(map(math.isfinite, boxes.ravel().tolist())):
        raise ValueError(f"bboxes must be finite, got {boxes}")
    if scale != 1:
        margins = (boxes[..., 2:] - boxes[..., :2] + 1) * (scale - 1) / 2
        boxes = boxes + np.concatenate([-margins, margins], axis=-1)
    corners = boxes.astype(int).reshape(-1, 4)
    if pad_fill is None:
        corners = np.minimum(np.maximum(corners, 0), [img.shape[1] - 1, img.shape[0] - 1] * 2)
        patches = [img[y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in corners.tolist()]
    else:
        check_image(img)
        fill = saturate(per_channel("pad_fill", pad_fill, img), img.dtype)
        patches = [_padded_patch(img, box, fill) for box in corners]
    return patches if boxes.ndim == 2 else patches[0]


def _padded_patch(img: np.ndarray, box: np.ndarray, fill: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = box
    patch = np.full((max(y2 + 1 - y1, 0), max(x2 + 1 - x1, 0), *img.shape[2:]), fill)
    inside = img[max(y1, 0) : max(y2 + 1, 0), max(x1, 0) : max(x2 + 1, 0)]
    top, left = max(-y1, 0), max(-x1, 0)
    patch[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
    return patch


def cutout(img: np.ndarray, shape: int | Sequence[int], pad_val: ArrayLike = 0) -> np.ndarray:
    """Return a copy with a rectangle filled, at a place drawn from numpy's global generator.

    Args:
        img: Shape (H, W) or (H, W, C).
        shape: The rectangle's side, or its (height, width). It may run past the bottom and the right.
        pad_val: One number for all channels, or one for each.
    """
    check_image(img)
    height, width = to_2tuple(shape)
    if min(height, width) < 0:
        raise ValueError(f"shape must not be negative, got {shape}")
    # Drawn from the far edge towards 1, so that a seed gives the same place as in mmcv.
    y, x = (side + (1 - side) * np.random.random() for side in img.shape[:2])
    top, left = int(max(y - height / 2, 0)), int(max(x - width / 2, 0))
    result = img.copy()
    result[top : top + height, left : left + width] = saturate(
        per_channel("pad_val", pad_val, img), img.dtype
    )
    return result
