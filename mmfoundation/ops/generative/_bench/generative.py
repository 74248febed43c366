"""Layers of StyleGAN2 and StyleGAN3, beside depthwise convolutions and elementwise steps."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes

__all__ = ["WORKLOADS"]

_CHANNELS = 128


def _depthwise(filter: Tensor) -> Tensor:
    return filter.repeat(_CHANNELS, 1, 1, 1)


def _resampling(up: int, down: int, side: int, train: bool) -> Workload:
    maps, taps = torch.randn(2, _CHANNELS, side, side), torch.tensor([1.0, 3, 3, 1]) / 8
    filter = taps.outer(taps)
    weight, convolve = _depthwise(filter * up**2), F.conv_transpose2d if up > 1 else F.conv2d
    return race(
        lambda x: ops.upfirdn2d(x, filter, up, down, [up, 1, up, 1], gain=up**2),
        lambda x: convolve(x, weight, stride=up * down, padding=1, groups=_CHANNELS),
        maps,
        train=train,
        traffic=size_in_bytes(maps) + size_in_bytes(maps) * up**2 // down**2,
    )


def _activation(train: bool) -> Workload:
    maps, bias = torch.randn(2, _CHANNELS, 128, 128), torch.randn(_CHANNELS)
    return race(
        ops.fused_bias_leakyrelu,
        lambda x, b: F.leaky_relu(x + b[:, None, None], 0.2) * 2**0.5,
        maps,
        bias,
        train=train,
        traffic=2 * size_in_bytes(maps),
    )


def _filtered_activation(train: bool) -> Workload:
    # Sums of these are exact, so no rounding can put the two on different sides of the bend.
    maps, bias = (torch.randn(shape).mul(8).round() / 8 for shape in [(2, _CHANNELS, 86, 86), (_CHANNELS,)])
    taps = torch.tensor([1.0, -2, -3, 5, 23, 40, 40, 23, 5, -3, -2, 1]) / 128
    across, along = _depthwise(taps[None, :]), _depthwise(taps[:, None])

    def by_convolutions(x: Tensor, b: Tensor) -> Tensor:
        x = F.conv_transpose2d(x + b[:, None, None], 2 * across, None, (1, 2), (0, 2), groups=_CHANNELS)
        x = F.conv_transpose2d(x, 2 * along, None, (2, 1), (2, 0), groups=_CHANNELS)
        x = (F.leaky_relu(x, 0.2) * 2**0.5).clamp(-256, 256)
        return F.conv2d(
            F.conv2d(x, along, None, (2, 1), groups=_CHANNELS), across, None, (1, 2), groups=_CHANNELS
        )

    return race(
        lambda x, b: ops.filtered_lrelu(x, taps, taps, b, 2, 2, [9, 8, 9, 8], clamp=256),
        by_convolutions,
        maps,
        bias,
        train=train,
        traffic=2 * size_in_bytes(maps),
        flops=2 * 72 * maps.numel(),
    )


WORKLOADS: dict[str, Maker] = {
    "upfirdn-up": partial(_resampling, 2, 1, 64, train=False),
    "upfirdn-down": partial(_resampling, 1, 2, 128, train=False),
    "upfirdn-train": partial(_resampling, 2, 1, 64, train=True),
    "bias-lrelu": partial(_activation, train=False),
    "bias-lrelu-train": partial(_activation, train=True),
    "filtered-lrelu": partial(_filtered_activation, train=False),
    "filtered-lrelu-train": partial(_filtered_activation, train=True),
}
