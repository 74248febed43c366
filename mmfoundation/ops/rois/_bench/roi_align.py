"""RoIAlign of 1,000 proposals on the finest level of a feature pyramid."""

from functools import partial

import torch
import torchvision

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]


def _roi_align(train: bool, objects: int = 150) -> Workload:
    maps = torch.randn(1, 256, 200, 304)
    rois = torch.cat([torch.zeros(1000, 1), detector_boxes(1000, objects, largest=112)], 1)
    return Workload(
        timed_call(lambda x: ops.roi_align(x, rois, 7, 0.25, 0, "avg", True), maps, train=train),
        {
            "torchvision": timed_call(
                lambda x: torchvision.ops.roi_align(x, rois, 7, 0.25, 0, True), maps, train=train
            )
        },
        traffic=(1 + train) * (size_in_bytes(maps) + 1000 * 256 * 7 * 7 * 4),
    )


def _tiny_call(train: bool) -> Workload:
    """What a call costs apart from its kernel."""
    maps, rois = torch.randn(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 6, 6]])
    peer = timed_call(lambda x: torchvision.ops.roi_align(x, rois, 2, 1.0, 2, True), maps, train=train)
    ours = timed_call(lambda x: ops.roi_align(x, rois, (2, 2), 1.0, 2), maps, train=train)
    return Workload(ours, {"torchvision": peer}, size_in_bytes(maps))


WORKLOADS: dict[str, Maker] = {
    "roi-align": partial(_roi_align, train=False),
    "roi-align-scattered": partial(_roi_align, train=False, objects=100_000),
    "roi-align-train": partial(_roi_align, train=True),
    "roi-align-train-scattered": partial(_roi_align, train=True, objects=100_000),
    "tiny-call": partial(_tiny_call, train=False),
    "tiny-call-train": partial(_tiny_call, train=True),
}
