"""Bring the ranks' results together on rank 0, in the order of the data set."""

import functools
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from mmfoundation.parallel import get_dist_info
from mmfoundation.parallel._backend import device_for_collectives

__all__ = ["collect_results_cpu", "collect_results_gpu"]


def collect_results_cpu(result_part: Sequence[Any], size: int, tmpdir: str | None = None) -> list[Any] | None:
    """Collect through host memory. Ranks other than 0 get None.

    Args:
        result_part: This rank's results: those of every `world_size`-th sample, from number `rank` on.
        size: The data set's length. Samples that were repeated to even out the ranks are dropped.
        tmpdir: Not used. The results go over the network, so the ranks need share no drive.
    """
    needs_own_group = get_dist_info()[1] > 1 and device_for_collectives() != "cpu"
    return _collect(result_part, size, _gloo_beside(dist.group.WORLD) if needs_own_group else None)


def collect_results_gpu(result_part: Sequence[Any], size: int) -> list[Any] | None:
    """Like `collect_results_cpu`, but through the run's own backend, which for NCCL means GPU memory."""
    return _collect(result_part, size, None)


@functools.lru_cache(maxsize=1)
def _gloo_beside(world: object) -> Any:
    return dist.new_group(backend="gloo")


def _collect(part: Sequence[Any], size: int, group: Any) -> list[Any] | None:
    rank, world_size = get_dist_info()
    parts = [part] * world_size
    if world_size > 1:
        dist.gather_object(part, parts if rank == 0 else None, group=group)
    if rank != 0:
        return None
    rounds = range(max(map(len, parts)))
    return [each[index] for index in rounds for each in parts if index < len(each)][:size]
