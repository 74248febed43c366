"""The smaller layers, each at its size in the model that introduced it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from mmfoundation import ops
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes, timed_call
from mmfoundation.ops.layers.merge_cells import SumCell

__all__ = ["WORKLOADS"]


def _corner_pool(train: bool) -> Workload:
    x, top, left = torch.randn(4, 128, 128, 128), ops.CornerPool("top"), ops.CornerPool("left")

    def plain(x: Tensor) -> Tensor:
        return x.flip(2).cummax(2).values.flip(2, 3).cummax(3).values.flip(3)

    return race(lambda x: left(top(x)), plain, x, train=train, traffic=4 * x.nbytes)


def _psa_mask(train: bool) -> Workload:
    x, moved = torch.randn(2, 97 * 97, 49, 49), 2 * 49**4 * 4
    plain = partial(OPS["psa_mask"].reference, mask_height=97, mask_width=97, distribute=False)
    traffic = 2 * moved + train * (x.nbytes - moved) // 2  # The gradient has zeros to write too.
    return race(ops.PSAMask("collect", 97), plain, x, train=train, traffic=traffic)


def _masked_conv(train: bool) -> Workload:
    x, mask = torch.randn(1, 256, 100, 152), torch.rand(1, 100, 152) < 0.1
    layer = ops.MaskedConv2d(256, 80, 3, padding=1).requires_grad_(False)
    flops = 2 * int(mask.sum()) * layer.weight.numel()
    traffic = x.nbytes + 80 * 4 * mask.numel()
    return race(
        lambda x: layer(x, mask), lambda x: layer(x) * mask, x, train=train, traffic=traffic, flops=flops
    )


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
    return race(layer, plain, x, train=train, traffic=2 * x.nbytes, flops=flops)


def _sync_bn(train: bool) -> Workload:
    """In one process, so without the exchange. A ramp keeps the gradient from cancelling to zero."""
    x, ramp = torch.randn(2, 256, 100, 152), torch.linspace(0, 1, 152)
    ours, plain = ops.SyncBatchNorm(256).requires_grad_(False), nn.BatchNorm2d(256).requires_grad_(False)
    plain.load_state_dict(ours.state_dict())
    return race(
        lambda x: ours(x).mul_(ramp), lambda x: plain(x).mul_(ramp), x, train=train, traffic=4 * x.nbytes
    )


_MAKERS: dict[str, Callable[..., Workload]] = {
    "corner-pool": _corner_pool,
    "psa-mask": _psa_mask,
    "masked-conv": _masked_conv,
    "merge-cell": _merge_cell,
    "criss-cross": _criss_cross,
    "sync-bn": _sync_bn,
}
WORKLOADS: dict[str, Maker] = {
    name + suffix: partial(maker, train=bool(suffix))
    for name, maker in _MAKERS.items()
    for suffix in ("", "-train")
}
