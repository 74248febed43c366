"""Matching predictions with the objects of an image, in fewer passes and without waiting for a GPU."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation import ops

__all__ = ["class_cost", "in_one_kernel", "soft_class_cost", "without_loops"]

_USUAL_EPS = 1e-6


def in_one_kernel(overlaps: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """mmdet's `bbox_overlaps`, by ours where an assigner compares all pairs. Losses keep mmdet's."""

    @functools.wraps(overlaps)
    def bbox_overlaps(
        bboxes1: Any, bboxes2: Any, mode: str = "iou", is_aligned: bool = False, eps: float = _USUAL_EPS
    ) -> Tensor:
        is_usual = mode in ("iou", "iof") and not is_aligned and eps == _USUAL_EPS
        if (
            is_usual
            and _are_plain_boxes(bboxes1)
            and _are_plain_boxes(bboxes2)
            and not torch.jit.is_tracing()
        ):
            return ops.bbox_overlaps(bboxes1, bboxes2, mode)
        return overlaps(bboxes1, bboxes2, mode, is_aligned, eps)

    return bbox_overlaps


def _are_plain_boxes(boxes: Any) -> bool:
    is_plain = type(boxes) is Tensor and (boxes.is_cpu or boxes.is_cuda) and not boxes.requires_grad
    return is_plain and boxes.dtype is torch.float32 and boxes.shape[1:] == (4,)


def without_loops(assign: Callable[..., Any]) -> Callable[..., Any]:
    """`MaxIoUAssigner.assign_wrt_overlaps`, which asks the device a question for each object."""

    @functools.wraps(assign)
    def assign_wrt_overlaps(self: Any, overlaps: Tensor, gt_labels: Tensor | None = None) -> Any:
        if not overlaps.numel() or not isinstance(self.neg_iou_thr, float):
            return assign(self, overlaps, gt_labels)
        # An owner is an object's number from 1 on, 0 for the background, or -1 for a box to be ignored.
        best, closest = overlaps.max(0)
        is_background = (best >= 0) & (best < self.neg_iou_thr)
        owners = torch.where(best >= self.pos_iou_thr, closest + 1, is_background.long() - 1)
        if self.match_low_quality:
            claims = _last_claims(overlaps, self.min_pos_iou, with_ties=self.gt_max_assign_all)
            owners = torch.where(claims > 0, claims, owners)
        labels = None if gt_labels is None else F.pad(gt_labels, (2, 0), value=-1).long()[owners + 1]
        return sys.modules[assign.__module__].AssignResult(len(overlaps), owners, best, labels=labels)

    return assign_wrt_overlaps


def _last_claims(overlaps: Tensor, least: float, with_ties: bool) -> Tensor:
    """Each object claims the box that fits it best. For each box: the last object that does, or 0."""
    objects, boxes = overlaps.shape
    if with_ties:
        best = overlaps.amax(1, keepdim=True)
        is_claimed = overlaps == best
    else:
        best, closest = overlaps.max(1, keepdim=True)
        is_claimed = torch.arange(boxes, device=overlaps.device) == closest
    narrowest = torch.uint8 if objects < 256 else torch.int32
    numbers = torch.arange(1, objects + 1, dtype=narrowest, device=overlaps.device)[:, None]
    return (is_claimed * (numbers * (best >= least))).amax(0)


def class_cost(scores: Tensor, labels: Tensor) -> Tensor:
    """(N, G): the cross entropy of (N, C) probabilities with each of G one-hot labels, summed over classes.

    Only one class differs from the background's, so nothing of size (N, G, C) is needed.
    """

    def entropy(probabilities: Tensor, target: float) -> Tensor:
        return F.binary_cross_entropy(probabilities, torch.full_like(probabilities, target), reduction="none")

    return _swap_one_class(entropy(scores, 0), entropy(scores[:, labels.long()], 1), labels)


def soft_class_cost(logits: Tensor, labels: Tensor, overlaps: Tensor) -> Tensor:
    """The same for RTMDet's quality focal cost, where the target of an object's class is the overlap."""

    def focal(logits: Tensor, target: Tensor) -> Tensor:
        entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        return entropy * (target - logits.sigmoid()).square()

    as_background = focal(logits, torch.zeros_like(logits, dtype=torch.float32))
    return _swap_one_class(as_background, focal(logits[:, labels.long()], overlaps.float()), labels)


def _swap_one_class(as_background: Tensor, as_object: Tensor, labels: Tensor) -> Tensor:
    return as_background.sum(1, keepdim=True) - as_background[:, labels.long()] + as_object
