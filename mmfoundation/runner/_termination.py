"""Put SIGTERM off until the run is at a point where it can be saved."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from mmfoundation.parallel import get_dist_info
from mmfoundation.runner._agreement import StopAgreement

__all__ = ["Termination"]

_STATUS = 128 + signal.SIGTERM
_ECHO_SECONDS = 1.0  # A scheduler and a launcher often pass on the same request, one just after the other.


class _Interrupt(BaseException):
    """Unwinds a block that need not finish. Like KeyboardInterrupt, it passes `except Exception`."""


class Termination:
    """Notes SIGTERM from `arm` until the end of `watching`.

    A run that is stuck never gets to act on it. So the process ends at a second request, or after the grace.
    """

    def __init__(self) -> None:
        self.requested = False
        self._owner: int | None = None
        self._interrupts = False
        self._old_handler: Any = None
        self._grace_seconds = 0.0
        self._deadline: threading.Timer | None = None
        self._requested_at = 0.0
        self._agreement: StopAgreement | None = None
        self._is_alone = True

    @contextmanager
    def watching(self, grace_seconds: float) -> Iterator[None]:
        """Allow `arm` within the block. A request that nobody acted on ends the process after it."""
        self.requested, self._owner, self._grace_seconds = False, os.getpid(), grace_seconds
        self._is_alone = get_dist_info()[1] == 1
        try:
            yield
        finally:
            self._disarm()
        if self.requested:
            self.leave()

    def arm(self) -> None:
        """Take the signal over. Only a loop that goes on to ask `is_due` may do so."""
        if self._owner is None or self._old_handler is not None:
            return
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) not in (signal.SIG_IGN, None):
            self._old_handler = signal.signal(signal.SIGTERM, self._note)

    def is_due(self, is_training: bool) -> bool:
        """Whether to stop, instead of taking a step. All ranks get that answer before the same step."""
        if self._is_alone:
            return self.requested
        if not is_training:  # Ranks may have unequal numbers of validation batches.
            return False
        self._agreement = self._agreement or StopAgreement(lambda: self.requested)
        return not self._agreement.may_step()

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
        raise SystemExit(_STATUS)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._owner:  # a forked child, such as a pool's, which must still die of it
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if self.requested:
            if time.monotonic() - self._requested_at > _ECHO_SECONDS:
                _abandon("A second SIGTERM came")
            return
        self.requested, self._requested_at = True, time.monotonic()
        why = f"{self._grace_seconds:g} seconds have passed since SIGTERM"
        self._deadline = threading.Timer(self._grace_seconds, _abandon, [why])
        self._deadline.daemon = True
        self._deadline.start()
        # Launchers signal the data workers too, and torch would raise their death in the middle of a step.
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if self._interrupts:
            raise _Interrupt

    def _disarm(self) -> None:
        if self._old_handler is not None:
            signal.signal(signal.SIGTERM, self._old_handler)
        if self._deadline is not None:
            self._deadline.cancel()
        if self._agreement is not None:
            self._agreement.close()
        self._owner = self._old_handler = self._deadline = self._agreement = None
        self._is_alone = True


def _abandon(why: str) -> NoReturn:
    """Exit from any thread, without the clean-up that a stuck run would wait in."""
    os.write(2, f"{why}, so the run ends without a new checkpoint.\n".encode())
    os._exit(_STATUS)
