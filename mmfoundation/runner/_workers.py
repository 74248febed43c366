"""Follow the random state of a DataLoader's workers, and pass over batches without loading them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, get_worker_info

from mmfoundation.checkpoint import _random_state

__all__ = ["Skipping", "WorkerLog"]


class WorkerLog:
    """Stands in for a loader's `worker_init_fn` and `collate_fn`, which are all that it runs in its workers.

    After each batch, a worker notes its random state in shared memory. It works ahead of the training by at
    most `prefetch_factor` batches, so a short ring always holds the state after the last batch trained on.

    Args:
        loader: It must hand its batches to the workers in turn.
        states: For each worker, the state to begin from, or None for the one that the loader gives it.
    """

    def __init__(self, loader: DataLoader, states: Sequence[Tensor | None]) -> None:
        self._init = loader.worker_init_fn
        self._collate = loader.collate_fn
        self._initial = list(states)
        shape = len(states), (loader.prefetch_factor or 0) + 2, len(_random_state.get_host_state())
        self._rings = torch.zeros(shape, dtype=torch.uint8, device="cpu").share_memory_()
        self._counts = torch.zeros(len(states), dtype=torch.int64, device="cpu").share_memory_()
        self.start_counting()

    def init(self, worker: int) -> None:
        if self._init is not None:
            self._init(worker)
        if (state := self._initial[worker]) is not None:
            _random_state.set_host_state(state)

    def collate(self, samples: Any) -> Any:
        batch = Skipping.collate(self._collate, samples)
        if worker := get_worker_info():
            ring = self._rings[worker.id]
            ring[self._counts[worker.id] % len(ring)] = _random_state.get_host_state()
            self._counts[worker.id] += 1
        return batch

    def start_counting(self) -> None:
        """Call this between two passes of persistent workers, when they are idle."""
        self._counts_before = self._counts.tolist()

    def states_after(self, batches: int) -> list[Tensor | None]:
        """Each worker's state once this many batches of the pass were made."""
        states = list(self._initial)
        for worker, ring in enumerate(self._rings):
            if count := self._counts_before[worker] + len(range(worker, batches, len(states))):
                states[worker] = ring[(count - 1) % len(ring)].clone()
        return states


class Skipping:
    """A batch sampler whose first `count` batches, once only, are emptied.

    They are not dropped, so that each later batch still goes to the worker that it would have gone to.
    """

    def __init__(self, batch_sampler: Any, count: int) -> None:
        self._batch_sampler = batch_sampler
        self._count = count

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[list[int]]:
        return self._emptied(iter(self._batch_sampler))  # not lazily: a sampler may shuffle in __iter__

    def _emptied(self, batches: Iterable[list[int]]) -> Iterator[list[int]]:
        count, self._count = self._count, 0
        for number, indices in enumerate(batches):
            yield [] if number < count else indices

    @staticmethod
    def collate(collate_fn: Callable[[Any], Any], samples: Any) -> Any:
        """`collate_fn`, but None for an emptied batch."""
        return None if isinstance(samples, list) and not samples else collate_fn(samples)
