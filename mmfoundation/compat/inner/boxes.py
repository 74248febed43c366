"""The box arithmetic of mmcv's `imcrop`. A box includes the pixel at (x2, y2)."""

from collections.abc import Sequence

import numpy as np

__all__ = ["bbox_clip", "bbox_scaling"]


def bbox_clip(bboxes: np.ndarray, img_shape: Sequence[int]) -> np.ndarray:
    """Limit (..., 4 * K) boxes to an image of (height, width, ...)."""
    if bboxes.shape[-1] % 4:
        raise ValueError(f"bboxes must have the shape (..., 4 * K), got {bboxes.shape}")
    last = np.resize([img_shape[1] - 1, img_shape[0] - 1], bboxes.shape[-1])
    return bboxes.clip(0, last.astype(bboxes.dtype))


def bbox_scaling(bboxes: np.ndarray, scale: float, clip_shape: Sequence[int] | None = None) -> np.ndarray:
    """Grow (..., 4) boxes about their centres, then limit them to `clip_shape` if it is given."""
    margins = (bboxes[..., 2:] - bboxes[..., :2] + 1) * (scale - 1) / 2
    scaled = bboxes.copy() if scale == 1 else bboxes + np.concatenate([-margins, margins], axis=-1)
    return scaled if clip_shape is None else bbox_clip(scaled, clip_shape)
