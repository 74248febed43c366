"""IoU and NMS of boxes in 3D and in the bird's-eye view (BEV). None of the results has a gradient.

A 3D box is the x, y and z of its centre, its sides along them, and an angle about z that turns x towards y.
A BEV box is x1, y1, x2, y2 and an angle by which that rectangle is turned about its centre.
"""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._tensors import accumulation_dtype
from mmfoundation.ops.boxes._suppression import check_candidates, rank
from mmfoundation.ops.boxes.nms import nms
from mmfoundation.ops.rotated._polygon_overlaps import AREA, IOU, as_rows, polygon_overlaps
from mmfoundation.ops.rotated._polygons import fraction, shared_depth, widened
from mmfoundation.ops.rotated.nms_rotated import nms_rotated

__all__ = [
    "boxes_iou3d",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "nms3d",
    "nms3d_normal",
    "nms_bev",
    "nms_normal_bev",
]


def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The (N, M) areas that (N, 7) and (M, 7) 3D boxes share when seen from above."""
    first, second = _two_lists(boxes_a, boxes_b, 7)
    return polygon_overlaps(_footprints(first), _footprints(second), AREA, False)


def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The (N, M) IoUs of the volumes of (N, 7) and (M, 7) 3D boxes."""
    first, second = (each.to(accumulation_dtype(each)) for each in _two_lists(boxes_a, boxes_b, 7))
    depths = shared_depth(first[:, 2:3], first[:, 5:6], second[:, 2], second[:, 5])
    shared = boxes_overlap_bev(first, second) * depths
    total = first[:, 3:6].prod(1, keepdim=True) + second[:, 3:6].prod(1) - shared
    return fraction(shared, total).nan_to_num_(0).clamp_(max=1).to(boxes_a.dtype)


def boxes_iou_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The (N, M) IoUs of (N, 5) and (M, 5) BEV boxes."""
    first, second = _two_lists(boxes_a, boxes_b, 5)
    return polygon_overlaps(_centred(first), _centred(second), IOU, False).to(first.dtype)


def nms3d(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices that NMS keeps of (N, 7) 3D boxes, best first. It goes by their IoU from above."""
    return nms_rotated(_footprints(as_rows("boxes", boxes, 7)), scores, iou_threshold)[1]


def nms3d_normal(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`nms3d` with every angle taken as zero."""
    footprints = _footprints(as_rows("boxes", boxes, 7))
    footprints[:, 4] = 0
    return nms_rotated(footprints, scores, iou_threshold)[1]


def nms_bev(
    boxes: Tensor,
    scores: Tensor,
    thresh: float,
    pre_max_size: int | None = None,
    post_max_size: int | None = None,
) -> Tensor:
    """The indices that NMS keeps of BEV boxes, best first.

    Args:
        boxes: (N, 5).
        scores: (N,).
        thresh: A box is dropped for an IoU above this.
        pre_max_size: Only this many of the best boxes take part.
        post_max_size: At most this many are returned.
    """
    boxes = as_rows("boxes", boxes, 5)
    check_candidates(boxes, scores, None, thresh)
    count: Any = pre_max_size
    if count is not None and torch.compiler.is_compiling():
        count = torch.sym_min(count, scores.size(0))  # Or the graph would need that many boxes.
    order = rank(scores)[:count]
    return order[nms_rotated(_centred(boxes[order]), scores[order], thresh)[1][:post_max_size]]


def nms_normal_bev(boxes: Tensor, scores: Tensor, thresh: float) -> Tensor:
    """`nms_bev` with every angle taken as zero."""
    return nms(as_rows("boxes", boxes, 5)[:, :4], scores, thresh)[1]


def _two_lists(boxes_a: Tensor, boxes_b: Tensor, length: int) -> tuple[Tensor, Tensor]:
    first = as_rows("boxes_a", boxes_a, length)
    return first, as_rows("boxes_b", boxes_b, length, beside=first)


def _footprints(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[:, :2], boxes[:, 3:5], boxes[:, 6:]], 1)


def _centred(boxes: Tensor) -> Tensor:
    low, high, angles = widened(boxes).split(2, 1)  # A rounded centre would move a small, distant box.
    return torch.cat([(low + high) / 2, high - low, angles], 1)
