"""mmpose 0's heatmaps, drawn and read for all keypoints at once, to the same bits."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

__all__ = ["drawn_at_once", "read_at_once"]

_Arrays = tuple[np.ndarray, np.ndarray]


def drawn_at_once(draw: Callable[..., _Arrays]) -> Callable[..., _Arrays]:
    """`TopDownGenerateTarget._msra_generate_target`, which computes the same Gaussian for each keypoint."""

    @functools.wraps(draw)
    def _msra_generate_target(
        self: Any, cfg: Any, joints_3d: Any, joints_3d_visible: Any, sigma: Any
    ) -> _Arrays:
        is_usual = type(sigma) is int and not (self.unbiased_encoding or cfg["use_different_joint_weights"])
        if not (is_usual and _are_keypoints(cfg["num_joints"], joints_3d, joints_3d_visible)):
            return draw(self, cfg, joints_3d, joints_3d_visible, sigma)
        size, reach = np.asarray(cfg["heatmap_size"]), 3 * sigma
        centres = (joints_3d[:, :2] / (cfg["image_size"] / size) + 0.5).astype(int)
        is_near = ((centres < size + reach) & (centres >= -reach - 1)).all(1, keepdims=True)
        weights = np.where(is_near, joints_3d_visible[:, :1], 0).astype(np.float32)
        left, top = np.where(weights > 0.5, size + reach - centres, 0).T
        return _windows(*size.tolist(), sigma)[top, left], weights

    return _msra_generate_target


def _are_keypoints(count: int, *arrays: Any) -> bool:
    return all(type(each) is np.ndarray and len(each) == count and np.isfinite(each).all() for each in arrays)


@functools.lru_cache(16)
def _windows(width: int, height: int, sigma: int) -> np.ndarray:
    """Every heatmap that one keypoint can have, as windows on one Gaussian. That at (0, 0) is empty."""
    squares = np.arange(-3 * sigma, 3 * sigma + 1, dtype=np.float32) ** 2
    gaussian = np.exp(-(squares + squares[:, None]) / (2 * sigma**2))
    return sliding_window_view(np.pad(gaussian, [(height, height), (width, width)]), (height, width))


def read_at_once(read: Callable[..., _Arrays]) -> Callable[..., _Arrays]:
    """`keypoints_from_heatmaps`, where it moves each peak a quarter of a pixel uphill."""

    @functools.wraps(read)
    def keypoints_from_heatmaps(
        heatmaps: Any, center: Any, scale: Any, *args: Any, **options: Any
    ) -> _Arrays:
        is_other = args or options.get("unbiased") or options.get("use_udp") or np.ndim(heatmaps) != 4
        if is_other or options.get("post_process", "default") != "default" or not heatmaps.size:
            return read(heatmaps, center, scale, *args, **options)
        people, keypoints, height, width = heatmaps.shape
        flat = heatmaps.reshape(people, keypoints, -1)
        peaks = flat.argmax(2, keepdims=True)
        scores = np.take_along_axis(flat, peaks, 2)
        points = np.where(scores > 0, np.concatenate([peaks % width, peaks // width], 2), -1)
        is_inner = ((points > 1) & (points < [width - 1, height - 1])).all(2, keepdims=True)
        steps = np.where(is_inner, [1, width], 0)
        slopes = np.take_along_axis(flat, peaks + steps, 2) - np.take_along_axis(flat, peaks - steps, 2)
        points = (points + np.where(is_inner, np.sign(slopes) / 4, 0)).astype(np.float32)
        to_image = sys.modules[read.__module__].transform_preds
        for person in range(people):
            points[person] = to_image(points[person], center[person], scale[person], [width, height])
        return points, scores

    return keypoints_from_heatmaps
