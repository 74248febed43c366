"""Put SIGTERM off until the run is at a point where it can be saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from mmfoundation.parallel import get_dist_info

__all__ = ["Termination"]


class _Interrupt(BaseException):
    """Unwinds a block that need not finish. Like KeyboardInterrupt, it passes `except Exception`."""


class Termination:
    """Notes SIGTERM from `arm` until the end of `watching`."""

    def __init__(self) -> None:
        self.requested = False
        self._owner: int | None = None
        self._interrupts = False
        self._old_handler: Any = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Allow `arm` within the block. A request that nobody acted on ends the process after it."""
        self.requested, self._owner = False, os.getpid()
        try:
            yield
        finally:
            self._disarm()
        if self.requested:
            self.leave()

    def arm(self) -> None:
        """Take the signal over. Only a loop that goes on to ask `agreed` may do so."""
        if self._owner is None or self._old_handler is not None:
            return
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) not in (signal.SIG_IGN, None):
            self._old_handler = signal.signal(signal.SIGTERM, self._note)

    def agreed(self) -> bool:
        """Whether any rank has had the signal. Every rank must ask at the same point."""
        if get_dist_info()[1] == 1:
            return self.requested
        vote = torch.tensor(int(self.requested), device="cuda" if dist.get_backend() == "nccl" else "cpu")
        dist.all_reduce(vote, dist.ReduceOp.MAX)
        return bool(vote)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Have the signal raise inside the block, or as it begins if the signal has come already."""
        self._interrupts = True
        try:
            if self.requested:
                raise _Interrupt
            yield
        finally:
            self._interrupts = False

    def leave(self) -> NoReturn:
        """Call the handler that the program had set, if any, and exit as a shell reports SIGTERM."""
        self._disarm()
        if callable(handler := signal.getsignal(signal.SIGTERM)):
            handler(signal.SIGTERM, None)
        raise SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._owner:  # a forked child, such as a pool's, which must still die of it
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if self.requested:
            return
        self.requested = True
        # Launchers signal the data workers too, and torch would raise their death in the middle of a step.
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if self._interrupts:
            raise _Interrupt

    def _disarm(self) -> None:
        if self._old_handler is not None:
            signal.signal(signal.SIGTERM, self._old_handler)
        self._owner = self._old_handler = None
