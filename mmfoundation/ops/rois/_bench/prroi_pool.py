"""PrRoIPool as IoU-Net refines boxes with it: on one map of stride 16, with gradients for the boxes too."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, detector_boxes, race, size_in_bytes

__all__ = ["WORKLOADS"]

_BINS, _SCALE = 7, 1 / 16


def _with_matrix_products(maps: Tensor, rois: Tensor) -> Tensor:
    def weights(ends: Tensor, size: int) -> Tensor:
        edges = ends[:, :1] + ends.diff() * torch.linspace(0, 1, _BINS + 1, device=maps.device)
        offsets = (edges[..., None] - torch.arange(size, device=maps.device)).clamp(-1, 1)
        return (offsets - offsets * offsets.abs() / 2).diff(dim=1) / edges.diff()[..., None]

    rows, columns = (
        weights(rois[:, 2::2] * _SCALE, maps.size(2)),
        weights(rois[:, 1::2] * _SCALE, maps.size(3)),
    )
    return torch.einsum("riy,cyrj->rcij", rows, torch.einsum("cyx,rjx->cyrj", maps[0], columns))


def _prroi_pool(train: bool) -> Workload:
    maps, rois = torch.randn(1, 256, 50, 76), functional.pad(detector_boxes(300), (1, 0))
    layer = ops.PrRoIPool(_BINS, _SCALE)
    return race(
        layer, _with_matrix_products, maps, rois, train=train, traffic=size_in_bytes(maps, layer(maps, rois))
    )


WORKLOADS: dict[str, Maker] = {
    "prroi-pool": partial(_prroi_pool, train=False),
    "prroi-pool-train": partial(_prroi_pool, train=True),
}
