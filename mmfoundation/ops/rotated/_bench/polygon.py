"""Rotated boxes and point sets, as aerial detectors use them. torchvision has no peer for most."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, size_in_bytes, timed_call
from mmfoundation.ops.rotated._polygon_overlaps import IOU
from mmfoundation.ops.rotated._polygons import rectangles

__all__ = ["WORKLOADS"]


def _rotated(count: int, objects: int = 300, zoom: float = 1) -> Tensor:
    low, high = detector_boxes(count, objects, largest=100, zoom=zoom).split(2, 1)
    return torch.cat([(low + high) / 2, high - low, torch.pi * torch.rand(count, 1)], 1)


def _corners(boxes: Tensor) -> Tensor:
    origins, corners, _ = rectangles(boxes)
    return (origins + corners).flatten(1).float()


def _point_sets(boxes: Tensor) -> Tensor:
    return (boxes[:, None, :2] + boxes[:, None, 2:4] * (torch.rand(len(boxes), 9, 2) - 0.5)).flatten(1)


def _against_reference(
    function: Callable[..., Any],
    name: str,
    inputs: tuple[Tensor, ...],
    settings: tuple[Any, ...],
    outputs: int,
) -> Workload:
    peer = partial(OPS[name].reference, *inputs, *settings)
    return Workload(partial(function, *inputs), {"PyTorch": peer}, size_in_bytes(*inputs) + 4 * outputs)


def _all_pairs(function: Callable[..., Tensor], first: Tensor, second: Tensor) -> Workload:
    return _against_reference(
        function, "polygon_overlaps", (first, second), (IOU, False), len(first) * len(second)
    )


def _iou_rotated() -> Workload:
    return _all_pairs(ops.box_iou_rotated, *_rotated(10_200).split([200, 10_000]))


def _iou_rotated_all_overlapping() -> Workload:
    return _all_pairs(ops.box_iou_rotated, *_rotated(1200, objects=1).split([200, 1000]))


def _convex_iou() -> Workload:
    return _all_pairs(ops.convex_iou, _point_sets(_rotated(20_000, objects=20_000)), _corners(_rotated(100)))


def _convex_giou() -> Workload:
    boxes = _rotated(5000)
    return _against_reference(
        ops.convex_giou, "convex_giou", (_point_sets(boxes), _corners(boxes)), (), 19 * 5000
    )


def _min_area_polygons() -> Workload:
    inputs = (_point_sets(_rotated(20_000)),)
    return _against_reference(ops.min_area_polygons, "min_area_polygons", inputs, (), 8 * 20_000)


def _points_in_polygons() -> Workload:
    inputs = _rotated(20_000, objects=20_000)[:, :2].contiguous(), _corners(_rotated(100))
    return _against_reference(ops.points_in_polygons, "points_in_polygons", inputs, (), 100 * 20_000)


def _diff_iou_rotated() -> Workload:
    targets = _rotated(5000)
    boxes = targets + torch.randn_like(targets), targets
    return Workload(
        timed_call(ops.diff_iou_rotated_2d, *boxes, train=True),
        {"PyTorch": timed_call(OPS["diff_iou_rotated"].reference, *boxes, train=True)},
        traffic=3 * size_in_bytes(*boxes),
    )


def _nms_rotated(count: int, objects: int = 300, zoom: float = 1) -> Workload:
    inputs = _rotated(count, objects, zoom), torch.randperm(count) / count
    # The reference's time grows with the square.
    peers = {"PyTorch": lambda: OPS["nms_polygons"].reference(*inputs, None, 0.1)} if count <= 10_000 else {}
    return Workload(lambda: ops.nms_rotated(*inputs, 0.1)[1], peers, size_in_bytes(*inputs))


def _nms_rotated_with_a_giant() -> Workload:
    boxes, scores = _rotated(200_000, objects=40_000, zoom=16), torch.randperm(200_000) / 200_000
    boxes[0, 2:4] = 20_000
    return Workload(lambda: ops.nms_rotated(boxes, scores, 0.1)[1], {}, size_in_bytes(boxes, scores))


def _nms_quadri_without_area() -> Workload:
    inputs = torch.zeros(8000, 8), torch.rand(8000)
    return Workload(lambda: ops.nms_quadri(*inputs, 0.1)[1], {}, size_in_bytes(*inputs))


WORKLOADS: dict[str, Maker] = {
    "iou-rotated": _iou_rotated,
    "iou-rotated-all-overlapping": _iou_rotated_all_overlapping,
    "diff-iou-rotated-train": _diff_iou_rotated,
    "nms-rotated": partial(_nms_rotated, 4000),
    "nms-rotated-200k": partial(_nms_rotated, 200_000, objects=40_000, zoom=16),
    "nms-rotated-200k-one-giant": _nms_rotated_with_a_giant,
    "nms-quadri-without-area": _nms_quadri_without_area,
    "convex-iou": _convex_iou,
    "convex-giou": _convex_giou,
    "min-area-polygons": _min_area_polygons,
    "points-in-polygons": _points_in_polygons,
}
