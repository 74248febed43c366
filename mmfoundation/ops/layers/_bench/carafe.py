"""CARAFE into the finest level of a feature pyramid, and in a mask head."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]


def _by_matrix_products(features: Tensor, masks: Tensor) -> Tensor:
    """For each pixel, (channels, taps) times (taps, subpixels)."""
    batch, channels, height, width = features.shape
    padded = F.pad(features, [2] * 4).permute(0, 2, 3, 1).contiguous()
    taps = padded.unfold(1, 5, 1).unfold(2, 5, 1).permute(0, 1, 2, 4, 5, 3).reshape(-1, 25, channels)
    weights = masks.view(batch, 25, height, 2, width, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 4, 25)
    mixed = (weights @ taps).view(batch, height, width, 2, 2, channels)
    return mixed.permute(0, 5, 1, 3, 2, 4).reshape(batch, channels, 2 * height, 2 * width)


def _carafe(batch: int, height: int, width: int, train: bool) -> Workload:
    features = torch.randn(batch, 256, height, width)
    masks = torch.randn(batch, 25, 2 * height, 2 * width).softmax(1)
    return Workload(
        timed_call(lambda x, m: ops.carafe(x, m, 5, 1, 2), features, masks, train=train),
        {"PyTorch": timed_call(_by_matrix_products, features, masks, train=train)},
        traffic=(1 + 2 * train) * size_in_bytes(features, masks) + (1 + train) * 4 * size_in_bytes(features),
        flops=(1 + 2 * train) * 2 * 25 * 4 * features.numel(),
    )


WORKLOADS: dict[str, Maker] = {
    "carafe": partial(_carafe, 1, 100, 152, train=False),
    "carafe-mask-head": partial(_carafe, 100, 14, 14, train=False),
    "carafe-train": partial(_carafe, 1, 100, 152, train=True),
}
