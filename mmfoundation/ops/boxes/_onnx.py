"""These ops in terms of standard ONNX operators, by the rules in `mmfoundation.ops._onnx_graph`."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._onnx_graph import indices, node, unknown_size
from mmfoundation.ops._tensors import accumulation_dtype

__all__ = ["nms", "rank"]


def rank(scores: Tensor) -> Tensor:
    """The sort becomes TopK, which keeps equal scores in their order. NaN must follow even -inf."""
    scores = scores.to(accumulation_dtype(scores))
    lowest = scores.masked_fill(scores == -torch.inf, torch.finfo(torch.float32).min)
    return lowest.masked_fill(scores.isnan(), -torch.inf).sort(descending=True).indices


def nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    limit: int,
) -> tuple[Tensor, Tensor]:
    if iou_threshold < 0:
        raise NotImplementedError("nms cannot be exported to ONNX with a negative iou_threshold")
    wide_scores = scores.to(accumulation_dtype(scores))
    order = rank(wide_scores)
    ranks = indices(order.size(0), boxes)

    # ONNX would turn an inverted box round. An empty one overlaps nothing.
    low, high = boxes[order].float().split(2, 1)
    sides = high + offset - low
    is_proper = ((sides > 0) & (sides < torch.inf)).all(1, keepdim=True)
    corners = torch.cat([low, high + offset], 1).where(is_proper, 0)

    # A row for each class, so that boxes need no shifting apart. Zero keeps a box out of a row.
    merits = (order.size(0) - ranks).float()[None]
    if score_threshold > 0:
        merits = merits.where(wide_scores[order] > score_threshold, 0)
    if labels is not None:
        labels = labels.double() if labels.is_floating_point() else labels.long()
        merits = merits.where(labels.unique()[:, None] == labels[order], 0)

    settings = order.new_full((1,), limit), *(corners.new_full((1,), x) for x in (min(iou_threshold, 1), 0))
    count = unknown_size(boxes)
    integers: dict[str, Any] = dict(since=11, dtype=torch.int64)
    rows = node("NonMaxSuppression", corners[None], merits[None], *settings, shape=(count, 3), **integers)
    picked = node("Gather", rows, order.new_full((), 2), axis=1, shape=(count,), **integers)
    marked = node(
        "ScatterElements", torch.full_like(ranks, -1), picked, picked, shape=ranks.shape, **integers
    )
    is_kept = marked >= 0
    keep = order[is_kept & (is_kept.long().cumsum(0) <= limit)]
    return torch.cat([boxes[keep], scores[keep, None]], 1), keep
