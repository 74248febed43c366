"""Modulated deformable convolution, 3 x 3 with 256 channels, on two images at a stride of 16."""

from functools import partial

import torch
import torchvision
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]


def _deform_conv(train: bool, beside_plain: bool = False) -> Workload:
    maps, weight = torch.randn(2, 256, 50, 76), torch.randn(256, 256, 3, 3) / 48
    offset, mask = 2 * torch.randn(2, 18, 50, 76), torch.rand(2, 9, 50, 76)
    peers = {"torchvision": lambda x, o, m, w: torchvision.ops.deform_conv2d(x, o, w, padding=1, mask=m)}
    if beside_plain:  # Undeformed, so that the two agree.
        offset, mask = torch.zeros_like(offset), torch.ones_like(mask)
        peers = {"conv2d": lambda x, o, m, w: F.conv2d(x, w, padding=1)}
    inputs = maps, offset, mask, weight
    return Workload(
        timed_call(partial(ops.modulated_deform_conv2d, padding=1), *inputs, train=train),
        {name: timed_call(peer, *inputs, train=train) for name, peer in peers.items()},
        traffic=(1 + train) * size_in_bytes(*inputs, maps),
        flops=(3 if train else 1) * 2 * weight.numel() * 2 * 50 * 76,
    )


def _switchable_atrous() -> Workload:
    layer, maps = ops.SAConv2d(256, 256, 3, padding=1, use_deform=True), torch.randn(2, 256, 50, 76)
    ours = timed_call(layer.requires_grad_(False), maps, train=False)
    return Workload(ours, {}, 2 * size_in_bytes(maps), flops=2 * 2 * layer.weight.numel() * 2 * 50 * 76)


WORKLOADS: dict[str, Maker] = {
    "deform-conv": partial(_deform_conv, train=False),
    "deform-conv-train": partial(_deform_conv, train=True),
    "deform-conv-vs-plain": partial(_deform_conv, train=False, beside_plain=True),
    "saconv": _switchable_atrous,
}
