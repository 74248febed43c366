"""The parts of mmcv's `dist_utils`, from which forks put together launchers and optimizer hooks."""

import socket
from collections.abc import Iterable
from functools import partial

from torch import Tensor

from mmfoundation.parallel import get_dist_info
from mmfoundation.runner import allreduce_params, init_dist

__all__ = [
    "_allreduce_coalesced",
    "_find_free_port",
    "_init_dist_mpi",
    "_init_dist_pytorch",
    "_init_dist_slurm",
    "_is_free_port",
]

_init_dist_pytorch = partial(init_dist, "pytorch")
_init_dist_mpi = partial(init_dist, "mpi")


def _init_dist_slurm(backend: str, port: int | None = None) -> None:
    init_dist("slurm", backend, port=port)


def _find_free_port() -> int:
    """A port that is free now. Another process may take it before it is used."""
    return _bind(0)


def _is_free_port(port: int) -> bool:
    try:
        _bind(port)
    except OSError:
        return False
    return True


def _bind(port: int) -> int:
    with socket.socket() as probe:
        probe.bind(("", port))
        return probe.getsockname()[1]


def _allreduce_coalesced(tensors: Iterable[Tensor], world_size: int, bucket_size_mb: int = -1) -> None:
    """Replace each tensor with its sum over the ranks, divided by `world_size`."""
    tensors = list(tensors)
    allreduce_params(tensors, True, bucket_size_mb)
    if (ranks := get_dist_info()[1]) != world_size:
        for tensor in tensors:
            tensor.detach().mul_(ranks / world_size)
