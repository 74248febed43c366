"""What the evaluation of 3D detectors calls."""

from typing import Any

import numpy as np

__all__ = ["picklable", "rotate_iou_gpu_eval"]


def rotate_iou_gpu_eval(
    boxes: np.ndarray, query_boxes: np.ndarray, criterion: int = -1, device_id: int = 0
) -> np.ndarray:
    """KITTI's (N, K) overlaps of (x, y, width, height, angle) rows, on the CPU.

    `criterion` says what divides the shared area: -1 the union, 0 the query box, 1 the box, others nothing.
    """
    import torch

    from mmfoundation.ops import box_iou_rotated

    first, second = (torch.from_numpy(each.astype(np.float32)) for each in (boxes, query_boxes))
    if criterion == 0:
        first, second = second, first
    overlaps = box_iou_rotated(first, second, "iou" if criterion == -1 else "iof", clockwise=False)
    if criterion not in (-1, 0, 1):
        overlaps *= first[:, 2:3] * first[:, 3:4]
    return (overlaps.T.contiguous() if criterion == 0 else overlaps).numpy()


def picklable(config: Any) -> Any:
    """nuScenes' settings for scoring, whose names of classes are a view of a dict's keys."""
    config.class_names = list(config.class_names)
    return config
