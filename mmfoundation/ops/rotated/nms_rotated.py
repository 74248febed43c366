"""Non-maximum suppression of rotated boxes and quadrilaterals.

Equal scores keep their input order, and NaN scores come last.
"""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import accumulation_dtype
from mmfoundation.ops.boxes._suppression import check_candidates, groups, label_keys, rank, with_scores
from mmfoundation.ops.rotated._polygon_overlaps import (
    IOU,
    as_rotated,
    as_rows,
    check_rows,
    example_boxes,
    polygon_overlaps,
)

__all__ = ["nms_quadri", "nms_rotated"]


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    """Keep each box unless a kept box with a better score overlaps it by more than `iou_threshold`.

    As in `nms`, memory is proportional to the number of boxes, and only pairs that lie near each other are
    compared. One huge box widens the search around every other; in `nms_quadri` it makes every pair count as
    near.

    Args:
        dets: (N, 5) boxes, as in `box_iou_rotated`.
        scores: (N,).
        iou_threshold: A box with exactly this IoU is kept.
        labels: (N,). Boxes with different labels never suppress each other.
        clockwise: As in `box_iou_rotated`.

    Returns:
        The (K, 6) kept boxes with their scores, best first, and their (K,) indices.
    """
    return _select(dets, as_rotated("dets", dets, clockwise), scores, labels, iou_threshold)


def nms_quadri(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`nms_rotated` for (N, 8) corners, as in `box_iou_quadri`. The kept rows are (K, 9)."""
    return _select(dets, as_rows("dets", dets, 8), scores, labels, iou_threshold)


def _select(
    dets: Tensor, shapes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float
) -> tuple[Tensor, Tensor]:
    detached = scores.detach() if isinstance(scores, Tensor) else scores
    keep = _nms_polygons(shapes, detached, labels, float(iou_threshold))
    rows = dets if dets.dim() == 2 and dets.size(1) >= shapes.size(1) else shapes  # They differ if empty.
    return with_scores(rows.index_select(0, keep), scores.index_select(0, keep)), keep


class _NMSPolygons(Op):
    """Returns the kept indices, for rows of rotated boxes (5) or of corners (8)."""

    name = "nms_polygons"

    @staticmethod
    def reference(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
        def joins(box: Tensor, others: Tensor) -> Tensor:
            return polygon_overlaps.reference(box[None], others, IOU, False)[0] > iou_threshold

        order = rank(scores)
        ranked = boxes[order].to(accumulation_dtype(boxes))
        found = groups(ranked, joins, None if labels is None else labels[order])
        return order[[int(group[0]) for group in found]]

    @staticmethod
    def check(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> None:
        check_rows("dets", boxes, (5, 8))
        check_candidates(boxes, scores, labels, iou_threshold)

    @staticmethod
    def fake(boxes: Tensor, *_: Any) -> Tensor:
        return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)

    @staticmethod
    def forward(
        kernels: Kernels, boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float
    ) -> Tensor:
        inputs = boxes.contiguous(), scores.double().contiguous(), label_keys(labels)
        return kernels.nms_polygons(*inputs, iou_threshold)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        labels = (torch.arange(160, device=device) % 8).sign()
        return example_boxes(160, device, 20), torch.rand(160, device=device), labels, 0.1


_nms_polygons = _NMSPolygons()
