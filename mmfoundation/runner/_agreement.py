"""Have all ranks stop before the same step, at no cost to the steps that they take until then."""

import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch.distributed as dist

__all__ = ["StopAgreement"]

_NEVER = sys.maxsize
_REQUEST = "request"


class StopAgreement:
    """A thread on each rank watches the process group's store for a request to stop.

    On one, every rank holds its next step back and tells how many it has begun. All then go on to the largest
    of those counts, since the rank that is ahead is waiting for their gradients.

    All ranks make this object together, which is its only collective.

    Args:
        is_requested: Whether this rank wants the run to stop.
    """

    def __init__(self, is_requested: Callable[[], bool]) -> None:
        name = [uuid.uuid4().hex]  # The store outlives a run, and under torchrun its processes too.
        dist.broadcast_object_list(name)
        world: Any = dist.group.WORLD
        # A connection of its own, since torch's may be blocked in a wait.
        self._store = dist.PrefixStore(name[0], world.get_group_store().clone())
        self._rank, self._world_size = dist.get_rank(), dist.get_world_size()
        self._is_requested = is_requested
        self._begun, self._limit = 0, _NEVER
        self._gate, self._closed = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="stop agreement", daemon=True)
        self._watcher.start()

    def may_step(self) -> bool:
        """Whether another step may begin, which is then counted."""
        if self._is_requested():
            self._watcher.join()
        with self._gate:
            self._begun += 1
            return self._begun <= self._limit

    def close(self) -> None:
        """This rank takes no more steps, so nobody should wait for its count."""
        self._closed.set()
        self._watcher.join(1)  # Any longer, and it is waiting for a rank that has died.

    def _watch(self) -> None:
        seconds = max(0.1, self._world_size / 1000)  # One server answers all ranks.
        with suppress(dist.DistError):  # The store has gone with rank 0. The next collective reports that.
            while not self._closed.wait(seconds):
                if self._is_requested():
                    self._store.set(_REQUEST, "")
                if self._store.check([_REQUEST]):
                    self._settle()
                    return
            self._store.set(str(self._rank), str(_NEVER))

    def _settle(self) -> None:
        with self._gate:
            self._store.set(str(self._rank), str(self._begun))
            self._limit = max(int(self._store.get(str(rank))) for rank in range(self._world_size))
