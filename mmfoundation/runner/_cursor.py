"""A place in a data loader that can be saved, and found again."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm

from mmfoundation.checkpoint import _random_state
from mmfoundation.runner._workers import Skipping, WorkerLog

__all__ = ["Cursor"]


class Cursor:
    """Iterates over `loader`; after StopIteration, the next call begins another pass.

    The order of a pass follows from the random state at its start. So a place is found again by starting the
    pass from that state and passing over the batches that were taken. A plain DataLoader does not even load
    them, and its workers get back the state that they had. Any other iterable has to produce them.
    """

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        #: How many batches of this pass have been handed out.
        self.taken = 0
        self._batches: Iterator[Any] | None = None
        self._start: dict[str, Any] = {}
        self._log: WorkerLog | None = None
        self._resumed: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            self._batches = self._begin_pass()
        try:
            batch = next(self._batches)
        except StopIteration:
            self._batches, self.taken = None, 0
            raise
        self.taken += 1
        return batch

    def state_dict(self) -> dict[str, Any]:
        if self._resumed is not None:
            return self._resumed
        if self._batches is not None:
            return self._start | {"taken": self.taken, "workers": self._worker_states()}
        self._count_from_here()
        return self._conditions() | {"taken": 0, "workers": self._worker_states()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Of a state, only `taken` is needed; without the rest, the pass is shuffled anew."""
        self._resumed, self.taken = state, state["taken"]

    def abandon_fetch(self) -> None:
        """After a fetch has failed, go back to before it. The next one starts new workers."""
        if not self.taken and self._start:  # Beginning the pass drew numbers.
            _random_state.set_host_state(self._start["random"])
        state = self.state_dict()
        if self._has_workers():
            self.loader._iterator = None
        self._batches = None
        self._resumed = state

    def _begin_pass(self) -> Iterator[Any]:
        resumed, self._resumed = self._resumed or {}, None
        for generator, state in zip(self._generators(), resumed.get("generators", ()), strict=False):
            generator.set_state(state.cpu().clone())
        if not self.taken:
            return self._open(resumed)
        with _random_state.preserved():
            if "random" in resumed:
                _random_state.set_host_state(resumed["random"])
            batches = self._open(resumed)
            taken = itertools.islice(batches, self.taken)
            for _ in tqdm(taken, "Finding the place in the data", self.taken, unit="batch", delay=1):
                pass
        return batches

    def _open(self, resumed: dict[str, Any]) -> Iterator[Any]:
        loader = self.loader
        self._count_from_here()
        self._start = self._conditions()
        stand_ins: dict[str, Any] = {}
        if _is_plain(loader) and not self._has_workers():
            if self.taken:
                stand_ins["batch_sampler"] = Skipping(loader.batch_sampler, self.taken)
                stand_ins["collate_fn"] = functools.partial(Skipping.collate, loader.collate_fn)
            if loader.num_workers:
                states = resumed.get("workers", [])
                fits = len(states) == loader.num_workers
                self._log = WorkerLog(loader, states if fits else [None] * loader.num_workers)
                stand_ins |= {"worker_init_fn": self._log.init, "collate_fn": self._log.collate}
            if resumed.get("had_workers"):  # Starting them draws a seed, which the unbroken run did not.
                stand_ins["generator"] = torch.Generator()
                self._start["had_workers"] = True
        # An iterator keeps what it finds on the loader as it is made, so the loader can be put back at once.
        own = {name: getattr(loader, name) for name in stand_ins}
        _overwrite(loader, stand_ins)
        try:
            return iter(loader)
        finally:
            _overwrite(loader, own)

    def _conditions(self) -> dict[str, Any]:
        """All that decides the order of a pass that begins now."""
        return {
            "random": _random_state.get_host_state(),
            "generators": [generator.get_state() for generator in self._generators()],
            "had_workers": self._has_workers(),
        }

    def _generators(self) -> list[torch.Generator]:
        owners = [self.loader, getattr(self.loader, "batch_sampler", None)]
        owners += [getattr(owner, "sampler", None) for owner in owners]
        found = (getattr(owner, "generator", None) for owner in owners)
        return [generator for generator in found if isinstance(generator, torch.Generator)]

    def _has_workers(self) -> bool:
        """Whether persistent workers are waiting from an earlier pass."""
        return getattr(self.loader, "_iterator", None) is not None

    def _count_from_here(self) -> None:
        if not self._has_workers():
            self._log = None
        elif self._log:
            self._log.start_counting()

    def _worker_states(self) -> list[Any]:
        return self._log.states_after(self.taken) if self._log else []


def _is_plain(loader: Any) -> bool:
    """Whether `loader` fetches lists of indices, in order, and hands on just what it collated."""
    return (
        isinstance(loader, DataLoader)
        and type(loader).__iter__ is DataLoader.__iter__
        and not isinstance(loader.dataset, IterableDataset)
        and loader.batch_sampler is not None
        and loader.in_order
    )


def _overwrite(loader: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        object.__setattr__(loader, name, value)  # DataLoader's own refuses a new batch sampler
