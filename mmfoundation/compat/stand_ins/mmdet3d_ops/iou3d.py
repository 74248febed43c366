"""`iou3d_cuda`, on any device.

A box is (x1, y1, x2, y2, angle): an upright one, turned about its centre from the y axis towards the x axis.
Our ops turn the other way.
"""

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.compat.stand_ins.buffers import fill, keep_sorted
from mmfoundation.ops._tensors import check_tensor

__all__ = ["boxes_iou_bev_gpu", "boxes_overlap_bev_gpu", "nms_gpu", "nms_normal_gpu"]


def boxes_overlap_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, ans_overlap: Tensor) -> None:
    """Write the (N, M) areas that the boxes share."""
    fill("ans_overlap", ans_overlap, ops.boxes_overlap_bev(_flat_3d(boxes_a), _flat_3d(boxes_b)))


def boxes_iou_bev_gpu(boxes_a: Tensor, boxes_b: Tensor, ans_iou: Tensor) -> None:
    """Write their (N, M) IoUs."""
    fill("ans_iou", ans_iou, ops.boxes_iou_bev(_turned(boxes_a), _turned(boxes_b)))


def nms_gpu(boxes: Tensor, keep: Tensor, nms_overlap_thresh: float, device_id: int | None) -> int:
    """For boxes that come best first, write the indices that NMS keeps, and return how many they are."""
    return keep_sorted(ops.nms3d, _flat_3d(boxes), keep, nms_overlap_thresh)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, nms_overlap_thresh: float, device_id: int | None) -> int:
    """The same with every angle taken as zero."""
    return keep_sorted(ops.nms_normal_bev, boxes, keep, nms_overlap_thresh)


def _turned(boxes: Tensor) -> Tensor:
    check_tensor("boxes", boxes, ("N", 5))
    return torch.cat([boxes[:, :4], -boxes[:, 4:]], 1)


def _flat_3d(boxes: Tensor) -> Tensor:
    low, high, angles = _turned(boxes).split(2, 1)
    zeros = torch.zeros_like(angles)
    return torch.cat([(low + high) / 2, zeros, high - low, zeros, angles], 1)
