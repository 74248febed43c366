"""The cost volumes of FlowNetC, and of the finest level of PWC-Net."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes

__all__ = ["WORKLOADS"]


def _with_matrix_products(first: Tensor, second: Tensor, reach: int, step: int) -> Tensor:
    """Multiplies whole rows, and keeps the diagonals that are within reach."""
    height, width = first.shape[2:]
    padded, offsets = functional.pad(second, [reach * step] * 4), range(0, 2 * reach * step + 1, step)
    columns = torch.arange(width, device=first.device) + torch.tensor(offsets, device=first.device)[:, None]
    products = (torch.einsum("ncyx,ncyz->nyzx", first, padded.narrow(2, top, height)) for top in offsets)
    return torch.stack([each.take_along_dim(columns[None, None], 2).transpose(1, 2) for each in products], 1)


def _correlation(shape: tuple[int, ...], reach: int, step: int, train: bool) -> Workload:
    first, second = torch.randn(2, *shape)
    planes = (2 * reach + 1) ** 2
    return race(
        ops.Correlation(max_displacement=reach, dilation_patch=step),
        partial(_with_matrix_products, reach=reach, step=step),
        first,
        second,
        train=train,
        traffic=size_in_bytes(first, second) + planes * size_in_bytes(first[:, 0]),
        flops=2 * planes * first.numel(),
    )


WORKLOADS: dict[str, Maker] = {
    "correlation-flownet": partial(_correlation, (1, 256, 48, 64), 10, 2, train=False),
    "correlation-pwc-train": partial(_correlation, (2, 32, 96, 112), 4, 1, train=True),
}
