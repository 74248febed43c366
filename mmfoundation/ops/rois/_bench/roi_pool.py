"""RoIPool and deformable RoI pooling of 1,000 proposals on the finest level of a feature pyramid."""

from functools import partial

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]

_BIN_BYTES = 1000 * 256 * 4


def _maps_and_rois() -> tuple[Tensor, Tensor]:
    boxes = detector_boxes(1000, largest=112) / 4
    return torch.randn(1, 256, 200, 304), torch.cat([torch.zeros(1000, 1), boxes], 1)


def _roi_pool(train: bool) -> Workload:
    maps, rois = _maps_and_rois()
    rois = rois.round()  # torchvision's bins are ours only on whole pixels and exact fractions.
    return Workload(
        timed_call(lambda x: ops.roi_pool(x, rois, 8), maps, train=train),
        {"torchvision": timed_call(lambda x: torchvision.ops.roi_pool(x, rois, 8), maps, train=train)},
        traffic=(1 + train) * (size_in_bytes(maps) + 8 * 8 * _BIN_BYTES),
    )


def _deform_with_grid_sample(rois: Tensor, maps: Tensor, offset: Tensor) -> Tensor:
    """Two by two samples in each of seven by seven bins, for regions that stay inside the one image."""
    steps = (torch.arange(14, device=maps.device) + 0.5) / 14
    shares = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    shares = shares + 0.1 * functional.interpolate(offset, scale_factor=2)
    points = rois[:, 1:3, None, None] + shares * (rois[:, 3:] - rois[:, 1:3])[..., None, None]
    grid = torch.stack([points[:, 0] / maps.size(3), points[:, 1] / maps.size(2)], 3) * 2 - 1
    samples = functional.grid_sample(maps, grid.view(1, -1, 14, 2), align_corners=False)
    return functional.avg_pool2d(samples, 2).view(-1, len(rois), 7, 7).transpose(0, 1).contiguous()


def _deform_roi_pool(train: bool) -> Workload:
    maps, rois = _maps_and_rois()
    rois[:, 1:] = 0.75 * rois[:, 1:] + 25
    offset = 2 * torch.rand(1000, 2, 7, 7) - 1
    return Workload(
        timed_call(lambda x, moves: ops.deform_roi_pool(x, rois, moves, 7, 1, 2), maps, offset, train=train),
        {"grid_sample": timed_call(partial(_deform_with_grid_sample, rois), maps, offset, train=train)},
        traffic=(1 + train) * (size_in_bytes(maps, offset) + 7 * 7 * _BIN_BYTES),
    )


WORKLOADS: dict[str, Maker] = {
    "roi-pool": partial(_roi_pool, train=False),
    "roi-pool-train": partial(_roi_pool, train=True),
    "deform-roi-pool": partial(_deform_roi_pool, train=False),
    "deform-roi-pool-train": partial(_deform_roi_pool, train=True),
}
