"""Looking at an image whole and in overlapping tiles, and merging what each view found.

A window is the part of the image that a view shows, as (x1, y1, x2, y2) in pixels. The first is the whole.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_area, box_convert

from mmfoundation.ops import batched_nms, roi_align

__all__ = ["Detections", "cut_views", "merge_views", "plan_windows"]

# A box this close to a tile's edge, as a fraction of the tile, may go on beyond it.
_EDGE_MARGIN = 0.02
# A box with this fraction of its area inside another is a part of it.
_PART_OF = 0.8
_OUTWARD = torch.tensor([-1, -1, 1, 1])


class Detections(NamedTuple):
    """Boxes (K, 4) as (x1, y1, x2, y2) in pixels, scores (K,) and labels (K,), best first."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


def plan_windows(width: int, height: int, tiles_per_side: int, overlap: float) -> Tensor:
    """Return the whole image and a grid of tiles that share `overlap` of their side with the next."""
    if tiles_per_side < 1 or not 0 <= overlap < 1:
        raise ValueError(f"need tiles_per_side >= 1 and 0 <= overlap < 1, got {tiles_per_side} and {overlap}")
    windows = [(0.0, 0.0, 1.0, 1.0)]
    if tiles_per_side > 1:
        side = 1 / (1 + (tiles_per_side - 1) * (1 - overlap))
        starts = [index * side * (1 - overlap) for index in range(tiles_per_side)]
        windows += [(x, y, x + side, y + side) for y in starts for x in starts]
    return torch.tensor(windows) * torch.tensor([width, height, width, height])


def cut_views(image: Tensor, windows: Tensor, shape: tuple[int, int]) -> Tensor:
    """Crop and resize an image (3, H, W) to views (V, 3, *shape) in one call. Shrinking averages pixels."""
    rois = torch.cat([windows.new_zeros(len(windows), 1), windows], dim=1)
    return roi_align(image[None], rois, shape, 1.0, 0, "avg", True)


def merge_views(
    logits: Tensor, boxes: Tensor, windows: Tensor, score_threshold: float, iou_threshold: float
) -> Detections:
    """Turn DETR's outputs for each view, (V, Q, classes + 1) and (V, Q, 4), into the image's detections."""
    scores, labels = logits.softmax(2)[..., :-1].max(2)
    views, queries = torch.where(scores >= score_threshold)
    seen_in = windows[views]
    origins, sizes = seen_in[:, :2].repeat(1, 2), (seen_in[:, 2:] - seen_in[:, :2]).repeat(1, 2)
    corners = origins + sizes * box_convert(boxes[views, queries], "cxcywh", "xyxy").clamp(0, 1)
    found = Detections(corners, scores[views, queries], labels[views, queries])

    # Where each box's view stops seeing: just inside a tile's inner edges, and nowhere at the image's own.
    is_inner = (seen_in - windows[0]).abs() > 1e-3 * sizes
    limits = seen_in + torch.where(is_inner, -_EDGE_MARGIN * sizes, torch.inf) * _OUTWARD
    found = _select(found, ~_is_fragment(found, limits))
    _, kept = batched_nms(*found, dict(type="nms", iou_threshold=iou_threshold))
    return _select(found, kept)


def _is_fragment(found: Detections, limits: Tensor) -> Tensor:
    """Mark the pieces of objects that a tile cuts. They overlap the whole object too little for NMS.

    A piece reaches its tile's limits, or lies within an uncut box of its class that does. The second
    happens when the object is hidden just where the tile ends.
    """
    boxes, _, labels = found
    # [i, j]: box j passes the limits of the view that found box i.
    crosses = ((boxes - limits[:, None]) * _OUTWARD > 0).any(2)
    is_cut = crosses.diagonal()
    shared = boxes[:, None, 2:].minimum(boxes[:, 2:]) - boxes[:, None, :2].maximum(boxes[:, :2])
    within = shared.clamp(min=0).prod(2) > _PART_OF * box_area(boxes)[:, None]
    return is_cut | (within & crosses & ~is_cut & (labels[:, None] == labels)).any(1)


def _select(found: Detections, index: Tensor) -> Detections:
    return Detections(*(field[index] for field in found))
