"""RoIAlign of 1,000 proposals on the finest level of a feature pyramid."""

from functools import partial

import torch
import torchvision

from mmfoundation import ops
from mmfoundation.cli.workloads import Maker, Workload, detector_boxes, size_in_bytes, timed_call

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


WORKLOADS: dict[str, Maker] = {
    "roi-align": partial(_roi_align, train=False),
    "roi-align-scattered": partial(_roi_align, train=False, objects=100_000),
    "roi-align-train": partial(_roi_align, train=True),
    "roi-align-train-scattered": partial(_roi_align, train=True, objects=100_000),
}
