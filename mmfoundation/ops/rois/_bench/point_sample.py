"""Sampling at points as in PointRend: from features, from masks, and in a grid on each region."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, race, size_in_bytes

__all__ = ["WORKLOADS"]


def _point_sample(shape: tuple[int, ...], count: int, train: bool) -> Workload:
    x, points = torch.randn(shape), torch.rand(shape[0], count, 2)
    return race(
        lambda x: ops.point_sample(x, points),
        lambda x: F.grid_sample(x, 2 * points[:, None] - 1, align_corners=False)[:, :, 0],
        x,
        train=train,
        traffic=size_in_bytes(x, points) + shape[0] * shape[1] * count * 4,
    )


def _simple_roi_align(train: bool) -> Workload:
    x, rois = torch.randn(1, 256, 200, 304), F.pad(detector_boxes(256), (1, 0))
    middles = (
        torch.cartesian_prod(torch.arange(14), torch.arange(14)).flip(1).expand(256, -1, -1) + 0.5
    ) / 14

    def plain(x: Tensor) -> Tensor:
        points = ops.rel_roi_point_to_rel_img_point(rois, middles, x, 0.25)
        return ops.point_sample(x, points[None])[0].transpose(0, 1).contiguous().unflatten(2, (14, 14))

    layer = ops.SimpleRoIAlign(14, 0.25)
    return race(lambda x: layer(x, rois), plain, x, train=train, traffic=x.nbytes + 256 * 256 * 14 * 14 * 4)


_FEATURES, _MASKS = ((1, 256, 200, 304), 128 * 196), ((100, 1, 256, 256), 112 * 112)
WORKLOADS: dict[str, Maker] = {
    "point-sample": partial(_point_sample, *_FEATURES, train=False),
    "point-sample-train": partial(_point_sample, *_FEATURES, train=True),
    "point-sample-masks": partial(_point_sample, *_MASKS, train=False),
    "point-sample-masks-train": partial(_point_sample, *_MASKS, train=True),
    "simple-roi-align": partial(_simple_roi_align, train=False),
    "simple-roi-align-train": partial(_simple_roi_align, train=True),
}
