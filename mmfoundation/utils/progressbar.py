"""Progress bars for loops and process pools, drawn by tqdm."""

import functools
import itertools
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import closing
from typing import Any, TextIO, TypeVar

__all__ = ["ProgressBar", "track_iter_progress", "track_parallel_progress", "track_progress"]

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_Tasks = Iterable[_Task] | tuple[Iterable[_Task], int]

_TEXT_COLUMNS = 56  # the percentage, counts, times and rate around the bar
_TERMINAL_SECONDS = 0.1
_LOG_SECONDS = 5  # A log file keeps every redraw.


class ProgressBar:
    """A bar that is moved by hand, and ends its line once `task_num` tasks are done.

    tqdm draws it, ten times a second on a terminal and every five seconds in a log. Call `close` on a bar
    that will not be filled.

    Args:
        task_num: How many tasks there are; 0 if that is unknown.
        bar_width: The most characters that the bar may take.
        start: Show it now. Otherwise it counts unseen until `start` is called.
        file: Where to draw; stdout by default.
    """

    def __init__(
        self, task_num: int = 0, bar_width: int = 50, start: bool = True, file: TextIO | None = None
    ) -> None:
        self.task_num = task_num
        self.bar_width = bar_width
        self.file = sys.stdout if file is None else file
        self.completed = 0
        self._bar: Any = None
        if start:
            self.start()

    @property
    def terminal_width(self) -> int:
        return shutil.get_terminal_size().columns

    def start(self) -> None:
        """Show the bar, and measure the rate from now."""
        self.close()
        total = self.task_num if self.task_num > 0 else None
        width = max(2, min(self.bar_width, self.terminal_width - _TEXT_COLUMNS))
        is_terminal = hasattr(self.file, "isatty") and self.file.isatty()
        self._bar = _threadless_tqdm()(
            total=total,
            initial=self.completed,
            file=self.file,
            unit="task",
            bar_format=f"{{l_bar}}{{bar:{width}}}{{r_bar}}" if total else None,
            mininterval=_TERMINAL_SECONDS if is_terminal else _LOG_SECONDS,
            miniters=1,
            position=0,  # or a bar that was left unfinished would push this one down
        )

    def update(self, num_tasks: int = 1) -> None:
        """Count `num_tasks` more as done."""
        if num_tasks < 0:
            raise ValueError(f"num_tasks must not be negative, got {num_tasks}")
        self.completed += num_tasks
        if self._bar is not None:
            self._bar.update(num_tasks)
        if 0 < self.task_num <= self.completed:
            self.close()

    def close(self) -> None:
        """Draw the bar a last time and end its line."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def track_iter_progress(
    tasks: _Tasks[_Task], bar_width: int = 50, file: TextIO | None = None
) -> Iterator[_Task]:
    """Yield the tasks while showing progress. `tasks` is an iterable, or the pair (iterable, length)."""
    items, total = _with_total(tasks)
    with closing(ProgressBar(total, bar_width, file=file)) as bar:
        for item in items:
            yield item
            bar.update()


def track_progress(
    func: Callable[..., _Result],
    tasks: _Tasks[Any],
    bar_width: int = 50,
    file: TextIO | None = None,
    **kwargs: Any,
) -> list[_Result]:
    """Return `func(task, **kwargs)` for each task, showing progress."""
    return [func(task, **kwargs) for task in track_iter_progress(tasks, bar_width, file)]


def track_parallel_progress(
    func: Callable[[Any], _Result],
    tasks: _Tasks[Any],
    nproc: int,
    initializer: Callable[..., object] | None = None,
    initargs: tuple[Any, ...] | None = None,
    bar_width: int = 50,
    chunksize: int = 1,
    skip_first: bool = False,
    keep_order: bool = True,
    file: TextIO | None = None,
) -> list[_Result]:
    """`track_progress` on `nproc` processes. An error or a dead worker cancels the waiting tasks and raises.

    All tasks and results are held in memory.

    Args:
        initializer: Called with `initargs` in each worker as it starts.
        chunksize: How many tasks a worker takes at once.
        skip_first: Leave the first `nproc` chunks, which include start-up, out of the rate.
        keep_order: Return the results in the order of the tasks, rather than as they finish.
    """
    from concurrent.futures import ProcessPoolExecutor, as_completed  # slow to import

    if chunksize < 1:
        raise ValueError(f"chunksize must be at least 1, got {chunksize}")
    items, total = _with_total(tasks)
    chunks = iter(lambda: list(itertools.islice(items, chunksize)), [])
    pool = ProcessPoolExecutor(nproc, initializer=initializer, initargs=initargs or ())
    try:
        with closing(ProgressBar(total, bar_width, start=not skip_first, file=file)) as bar:
            submitted = [pool.submit(_apply, func, chunk) for chunk in chunks]
            finished = []
            for future in as_completed(submitted):
                bar.update(len(future.result()))
                finished.append(future)
                if skip_first and len(finished) == nproc:
                    bar.start()
    finally:
        pool.shutdown(cancel_futures=True)
    return [result for future in (submitted if keep_order else finished) for result in future.result()]


def _apply(func: Callable[[_Task], _Result], chunk: list[_Task]) -> list[_Result]:
    return [func(task) for task in chunk]


def _with_total(tasks: Any) -> tuple[Iterator[Any], int]:
    match tasks:
        case tuple((Iterable() as items, int(total))):
            return iter(items), total
    return iter(tasks), len(tasks) if isinstance(tasks, Sized) else 0


@functools.cache
def _threadless_tqdm() -> type:
    from tqdm import tqdm  # slow to import

    # Its monitor thread has nothing to do when miniters is 1, and would make later forks unsafe.
    return type("tqdm", (tqdm,), {"monitor_interval": 0})
