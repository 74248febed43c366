"""Bring the ranks' results together on rank 0, in the order of the data set."""

import pickle
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from mmfoundation.parallel import get_dist_info

__all__ = ["collect_results_cpu", "collect_results_gpu"]

_BYTES_AT_ONCE = 2**27  # Of all ranks together. Under NCCL they pass through rank 0's GPU.


def collect_results_cpu(result_part: Sequence[Any], size: int, tmpdir: str | None = None) -> list[Any] | None:
    """Collect over the run's own backend, a piece at a time. Ranks other than 0 get None.

    Args:
        result_part: This rank's results: those of every `world_size`-th sample, from number `rank` on.
        size: The data set's length. Samples that were repeated to even out the ranks are dropped.
        tmpdir: Not used. The results go over the network, so the ranks need share no drive.
    """
    rank, world_size = get_dist_info()
    parts = [result_part] if world_size == 1 else _gather(result_part, rank, world_size)
    if rank != 0:
        return None
    rounds = range(max(map(len, parts)))
    return [each[index] for index in rounds for each in parts if index < len(each)][:size]


def collect_results_gpu(result_part: Sequence[Any], size: int) -> list[Any] | None:
    """The same as `collect_results_cpu`."""
    return collect_results_cpu(result_part, size)


def _gather(part: Sequence[Any], rank: int, world_size: int) -> list[Sequence[Any]]:
    """On rank 0, every rank's part."""
    own = b"" if rank == 0 else pickle.dumps(part)
    sizes = [0] * world_size
    dist.all_gather_object(sizes, len(own))
    pickles, step = [bytearray() for _ in sizes], _BYTES_AT_ONCE // world_size
    for start in range(0, max(sizes), step):
        pieces = [b""] * world_size
        dist.gather_object(own[start : start + step], pieces if rank == 0 else None)
        for pickled, piece in zip(pickles, pieces, strict=True):
            pickled.extend(piece)
    return [part, *map(pickle.loads, pickles[1:])] if rank == 0 else []
