"""The IoU of objects with anchors, as an assigner takes it, and of matched pairs, as a loss does."""

from functools import partial

import torch
import torchvision
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]


def _all_pairs(rows: int, columns: int, train: bool) -> Workload:
    boxes = detector_boxes(rows), detector_boxes(columns, objects=columns)
    return Workload(
        timed_call(ops.bbox_overlaps, *boxes, train=train),
        {"torchvision": timed_call(torchvision.ops.box_iou, *boxes, train=train)},
        traffic=(1 + train) * (size_in_bytes(*boxes) + 4 * rows * columns),
    )


def _plain_aligned(first: Tensor, second: Tensor) -> Tensor:
    sides = (first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])).clamp(min=0)
    shared = sides[:, 0] * sides[:, 1]
    return shared / (torchvision.ops.box_area(first) + torchvision.ops.box_area(second) - shared)


def _aligned() -> Workload:
    targets = detector_boxes(20_000)
    boxes = targets + torch.randn_like(targets), targets
    return Workload(
        timed_call(partial(ops.bbox_overlaps, aligned=True), *boxes, train=True),
        {"PyTorch": timed_call(_plain_aligned, *boxes, train=True)},
        traffic=3 * size_in_bytes(*boxes),
    )


WORKLOADS: dict[str, Maker] = {
    "bbox-overlaps": partial(_all_pairs, 50, 200_000, train=False),
    "bbox-overlaps-train": partial(_all_pairs, 50, 20_000, train=True),
    "bbox-overlaps-aligned-train": _aligned,
}
