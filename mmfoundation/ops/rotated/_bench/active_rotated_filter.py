"""The weight of S2ANet's oriented convolution: 32 filters of 256 channels, at 8 rotations."""

from functools import partial

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]


def _with_index_select(sources: Tensor, filters: Tensor) -> Tensor:
    starts = 9 * torch.arange(256, device=filters.device)[:, None]
    return filters.flatten(1).index_select(1, (starts + sources[:, None]).flatten()).view(256, 256, 3, 3)


def _active_rotated_filter(train: bool) -> Workload:
    filters, sources = torch.randn(32, 256, 1, 3, 3), torch.rand(8, 9).argsort()
    indices = (sources.argsort() + 1).T.reshape(1, 3, 3, 8).int()
    return Workload(
        timed_call(lambda x: ops.active_rotated_filter(x, indices), filters, train=train),
        {"index_select": timed_call(partial(_with_index_select, sources), filters, train=train)},
        traffic=(1 + train) * 9 * size_in_bytes(filters),
    )


WORKLOADS: dict[str, Maker] = {
    "active-rotated-filter": partial(_active_rotated_filter, train=False),
    "active-rotated-filter-train": partial(_active_rotated_filter, train=True),
}
