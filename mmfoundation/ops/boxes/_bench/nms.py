"""NMS on a detector's crowded output, and on boxes that lie apart."""

from functools import partial

import torch
import torchvision
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, size_in_bytes

__all__ = ["WORKLOADS"]


def _scored(count: int, objects: int = 150, zoom: float = 1) -> tuple[Tensor, Tensor]:
    return detector_boxes(count, objects, zoom=zoom), torch.randperm(count) / count


def _nms(count: int, objects: int = 150, zoom: float = 1) -> Workload:
    boxes, scores = _scored(count, objects, zoom)
    # torchvision's time, and on CUDA its memory, grow with the square.
    peers = {"torchvision": lambda: torchvision.ops.nms(boxes, scores, 0.7)} if count <= 20_000 else {}
    return Workload(lambda: ops.nms(boxes, scores, 0.7)[1], peers, size_in_bytes(boxes, scores))


def _batched_nms(objects: int = 150, zoom: float = 1) -> Workload:
    inputs = *_scored(20_000, objects, zoom), torch.randint(80, (20_000,))
    return Workload(
        lambda: ops.batched_nms(*inputs, dict(type="nms", iou_threshold=0.5))[1],
        {"torchvision": lambda: torchvision.ops.batched_nms(*inputs, 0.5)},
        size_in_bytes(*inputs),
    )


def _against_reference(name: str, *settings: float | None) -> Workload:
    inputs, op = _scored(1000), OPS[name]
    peers = {"PyTorch": partial(op.reference, *inputs, *settings)}
    return Workload(partial(op, *inputs, *settings), dict(peers), size_in_bytes(*inputs))


WORKLOADS: dict[str, Maker] = {
    "nms-1k": partial(_nms, 1000),
    "nms-1k-scattered": partial(_nms, 1000, objects=100_000, zoom=4),
    "nms-10k": partial(_nms, 10_000),
    "nms-10k-scattered": partial(_nms, 10_000, objects=100_000, zoom=12),
    "nms-100k-scattered": partial(_nms, 100_000, objects=100_000, zoom=38),
    "nms-1m-scattered": partial(_nms, 1_000_000, objects=1_000_000, zoom=120),
    "batched-nms": _batched_nms,
    "batched-nms-scattered": partial(_batched_nms, objects=100_000, zoom=4),
    "soft-nms": partial(_against_reference, "soft_nms", None, 0.3, 0.5, 0.05, 1, 0),
    "nms-match": partial(_against_reference, "nms_match", 0.5),
}
