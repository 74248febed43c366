"""Measuring elapsed time, on a clock that is never set back."""

from collections.abc import Hashable
from time import perf_counter

__all__ = ["Timer", "TimerError", "check_time"]


class TimerError(Exception):
    """A timer was read while it was not running."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Timer:
    """A stopwatch in seconds. As a context, it prints how long the block took, through `print_tmpl`.

    It does not wait for a GPU, and nor does `check_time`.
    """

    def __init__(self, start: bool = True, print_tmpl: str | None = None) -> None:
        self.print_tmpl = print_tmpl or "{:.3f}"
        self._started: float | None = None
        if start:
            self.start()

    @property
    def is_running(self) -> bool:
        return self._started is not None

    def start(self) -> None:
        """Start the timer. If it is running already, this only counts as a check."""
        self._checked = perf_counter()
        if self._started is None:
            self._started = self._checked

    def since_start(self) -> float:
        """The time since the start. This counts as a check."""
        return self._check()[0]

    def since_last_check(self) -> float:
        """The time since the timer was last started or read."""
        return self._check()[1]

    def __enter__(self) -> "Timer":
        self._started = None
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        print(self.print_tmpl.format(self.since_start()))
        self._started = None

    def _check(self) -> tuple[float, float]:
        if self._started is None:
            raise TimerError("the timer is not running; call start() first")
        previous, self._checked = self._checked, perf_counter()
        return self._checked - self._started, self._checked - previous


_timers: dict[Hashable, Timer] = {}


def check_time(timer_id: Hashable) -> float:
    """The seconds since the last call with this id; 0 the first time."""
    if timer := _timers.get(timer_id):
        return timer.since_last_check()
    _timers[timer_id] = Timer()
    return 0.0
