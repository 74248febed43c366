"""The smaller layers, each at its size in the model that introduced it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.cli.workloads import Maker, Workload, detector_boxes, size_in_bytes, timed_call
from mmfoundation.ops._op import OPS
from mmfoundation.ops.merge_cells import SumCell

__all__ = ["WORKLOADS"]


def _race(
    ours: Callable[..., Tensor],
    peer: Callable[..., Tensor],
    *inputs: Tensor,
    train: bool,
    traffic: int,
    flops: int = 0,
) -> Workload:
    """`traffic` and `flops` are the forward's; gradients of the inputs take at least as much again."""
    ours, peer = (timed_call(function, *inputs, train=train) for function in (ours, peer))
    return Workload(ours, {"PyTorch": peer}, (1 + train) * traffic, (1 + train) * flops)


def _corner_pool(train: bool) -> Workload:
    x, top, left = torch.randn(4, 128, 128, 128), ops.CornerPool("top"), ops.CornerPool("left")

    def plain(x: Tensor) -> Tensor:
        return x.flip(2).cummax(2).values.flip(2, 3).cummax(3).values.flip(3)

    return _race(lambda x: left(top(x)), plain, x, train=train, traffic=4 * x.nbytes)


def _psa_mask(train: bool) -> Workload:
    x, moved = torch.randn(2, 97 * 97, 49, 49), 2 * 49**4 * 4
    plain = partial(OPS["psa_mask"].reference, mask_height=97, mask_width=97, distribute=False)
    traffic = 2 * moved + train * (x.nbytes - moved) // 2  # The gradient has zeros to write too.
    return _race(ops.PSAMask("collect", 97), plain, x, train=train, traffic=traffic)


def _masked_conv(train: bool) -> Workload:
    x, mask = torch.randn(1, 256, 100, 152), torch.rand(1, 100, 152) < 0.1
    layer = ops.MaskedConv2d(256, 80, 3, padding=1).requires_grad_(False)
    flops = 2 * int(mask.sum()) * layer.weight.numel()
    traffic = x.nbytes + 80 * 4 * mask.numel()
    return _race(
        lambda x: layer(x, mask), lambda x: layer(x) * mask, x, train=train, traffic=traffic, flops=flops
    )


def _point_sample(shape: tuple[int, ...], count: int, train: bool) -> Workload:
    x, points = torch.randn(shape), torch.rand(shape[0], count, 2)
    return _race(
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
    return _race(lambda x: layer(x, rois), plain, x, train=train, traffic=x.nbytes + 256 * 256 * 14 * 14 * 4)


def _merge_cell(train: bool) -> Workload:
    fine, coarse = torch.randn(2, 256, 80, 80), torch.randn(2, 256, 40, 40)
    cell = SumCell(256, 256)
    call = timed_call(cell.requires_grad_(False), fine, coarse, train=train)
    flops = 2 * 9 * 256 * fine.numel()
    return Workload(call, {}, (1 + train) * size_in_bytes(fine, fine, coarse), (1 + train) * flops)


def _criss_cross(train: bool) -> Workload:
    x, layer = torch.randn(1, 512, 64, 128), ops.CrissCrossAttention(512).requires_grad_(False)
    layer.gamma.scale.fill_(1)

    def plain(x: Tensor) -> Tensor:
        query, key, value = layer.query_conv(x), layer.key_conv(x), layer.value_conv(x)
        itself = torch.eye(64, dtype=torch.bool, device=x.device)[:, :, None]
        in_column = torch.einsum("ncyx,ncix->niyx", query, key).masked_fill(itself, -torch.inf)
        weights = torch.cat([in_column, torch.einsum("ncyx,ncyj->njyx", query, key)], 1).softmax(1)
        by_column = torch.einsum("ncix,niyx->ncyx", value, weights[:, :64])
        return x + layer.gamma(by_column + torch.einsum("ncyj,njyx->ncyx", value, weights[:, 64:]))

    flops = 2 * 64 * 128 * (512 * (512 + 2 * 64) + (64 + 128) * (512 + 64))
    return _race(layer, plain, x, train=train, traffic=2 * x.nbytes, flops=flops)


def _sync_bn(train: bool) -> Workload:
    """In one process, so without the exchange. A ramp keeps the gradient from cancelling to zero."""
    x, ramp = torch.randn(2, 256, 100, 152), torch.linspace(0, 1, 152)
    ours, plain = ops.SyncBatchNorm(256).requires_grad_(False), nn.BatchNorm2d(256).requires_grad_(False)
    plain.load_state_dict(ours.state_dict())
    return _race(
        lambda x: ours(x).mul_(ramp), lambda x: plain(x).mul_(ramp), x, train=train, traffic=4 * x.nbytes
    )


_MAKERS: dict[str, Callable[..., Workload]] = {
    "corner-pool": _corner_pool,
    "psa-mask": _psa_mask,
    "masked-conv": _masked_conv,
    "point-sample": partial(_point_sample, (1, 256, 200, 304), 128 * 196),
    "point-sample-masks": partial(_point_sample, (100, 1, 256, 256), 112 * 112),
    "simple-roi-align": _simple_roi_align,
    "merge-cell": _merge_cell,
    "criss-cross": _criss_cross,
    "sync-bn": _sync_bn,
}
WORKLOADS: dict[str, Maker] = {
    name + suffix: partial(maker, train=bool(suffix))
    for name, maker in _MAKERS.items()
    for suffix in ("", "-train")
}
