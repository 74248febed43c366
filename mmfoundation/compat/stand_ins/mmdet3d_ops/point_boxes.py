"""`roiaware_pool3d_ext`, on any device.

A box is (x, y, bottom z, width, length, height, yaw). With a yaw of zero it heads along -y, and a positive
yaw turns it clockwise.
"""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.compat.stand_ins.buffers import fill
from mmfoundation.compat.stand_ins.mmdet3d_ops import superseded

__all__ = ["points_in_boxes_batch", "points_in_boxes_cpu", "points_in_boxes_gpu", "roiaware_pool3d"]


def points_in_boxes_gpu(boxes: Tensor, pts: Tensor, box_idx_of_points: Tensor) -> None:
    """Write the first of (B, N, 7) boxes that holds each of (B, M, 3) points, or -1."""
    fill("box_idx_of_points", box_idx_of_points, ops.points_in_boxes_part(pts, _as_ours(boxes)))


def points_in_boxes_batch(boxes: Tensor, pts: Tensor, box_idx_of_points: Tensor) -> None:
    """Write (B, M, N) flags."""
    fill("box_idx_of_points", box_idx_of_points, ops.points_in_boxes_all(pts, _as_ours(boxes)))


def points_in_boxes_cpu(boxes: Tensor, pts: Tensor, pts_indices: Tensor) -> None:
    """Write (N, M) flags, for boxes and points with no batch dimension."""
    fill("pts_indices", pts_indices, ops.points_in_boxes_all(pts[None], _as_ours(boxes)[None])[0].T)


def roiaware_pool3d(
    rois: Tensor, pts: Tensor, pts_feature: Tensor, out_size: Any, max_pts_per_voxel: int, mode: int
) -> Tensor:
    """For the autograd function over `forward` and `backward`, whose lists of points we have no use for."""
    pool = ops.RoIAwarePool3d(out_size, max_pts_per_voxel, ("max", "avg")[mode])
    pooled: Tensor = pool(_as_ours(rois), pts, pts_feature)
    return pooled


def _as_ours(boxes: Tensor) -> Tensor:
    if boxes.size(-1) != 7:
        raise ValueError(f"a box must have 7 numbers, but got boxes of the shape {tuple(boxes.shape)}")
    place, width, length, height, yaw = boxes.split([3, 1, 1, 1, 1], -1)
    return torch.cat([place, length, width, height, -yaw - math.pi / 2], -1)


if not TYPE_CHECKING:  # a type checker would take every name to exist
    __getattr__ = superseded.__getattr__
