"""What NMS shares between shapes of box."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from mmfoundation.ops._onnx_graph import is_recording
from mmfoundation.ops._tensors import FLOATS, INTEGERS, check_range, check_tensor
from mmfoundation.ops.boxes import _onnx

__all__ = ["MOST_BOXES", "check_candidates", "groups", "label_keys", "rank", "with_scores"]

MOST_BOXES = 2**31 - 1024


def check_candidates(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> None:
    """Raise unless the other arguments suit these boxes."""
    count = boxes.size(0)
    check_tensor("scores", scores, (count,), beside=boxes)
    if labels is not None:
        dtypes = (*INTEGERS, *FLOATS, torch.bool)
        check_tensor("the labels (idxs)", labels, (count,), dtypes=dtypes, beside=boxes)
    check_range("the number of boxes", count, 0, MOST_BOXES)
    check_range("iou_threshold", iou_threshold, -math.inf, math.inf)


def label_keys(labels: Tensor | None) -> Tensor | None:
    """Labels as the kernels take them: contiguous int64s that are equal where the labels are."""
    if labels is None:
        return None
    # Floats are told apart by their bits, once adding zero has made -0 equal to 0.
    keys = (labels.double() + 0).view(torch.int64) if labels.is_floating_point() else labels.long()
    return keys.contiguous()


def with_scores(boxes: Tensor, scores: Tensor) -> Tensor:
    return torch.cat([boxes, scores[:, None]], 1)


def rank(scores: Tensor) -> Tensor:
    """Indices by falling score. Ties keep their order, and NaN comes last."""
    if is_recording():
        return _onnx.rank(scores)
    return (-scores).sort(stable=True).indices  # torch sorts NaN last only when ascending.


def groups(
    boxes: Tensor, joins: Callable[[Tensor, Tensor], Tensor], labels: Tensor | None
) -> Iterator[Tensor]:
    """Greedy NMS over ranked boxes: yields each kept box's rank, followed by those that it suppresses.

    `joins(box, others)` tells which of the others overlap the box enough.
    """
    waiting = torch.arange(len(boxes), device=boxes.device)
    while len(waiting):
        members = joins(boxes[waiting[0]], boxes[waiting])
        if labels is not None:
            members &= labels[waiting] == labels[waiting[0]]
        members[0] = True
        yield waiting[members]
        waiting = waiting[~members]
