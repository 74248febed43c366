"""The outcomes of a sweep's stage, kept so that a second run only tries what failed or was not reached."""

import contextlib
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

Outcome = dict[str, Any]

_MOST_SECONDS = 600  # For one config. A data set that finds no usable sample would try for ever.


class Journal:
    """The latest outcome of one stage for each config, in a file that only grows."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self.outcomes: dict[str, Outcome] = {}
        if path.exists():
            for line in path.read_text(encoding="utf-8").splitlines():
                with contextlib.suppress(ValueError):  # a line that a kill cut short
                    self.outcomes |= json.loads(line)

    def attempt(self, configs: Sequence[str], task: Callable[[str], Outcome]) -> dict[str, Outcome]:
        """Give `task` each config that has not yet passed, and return the outcomes of all."""
        pending = [name for name in configs if "error" in self.outcomes.get(name, {"error": ""})]
        for name in tqdm(
            pending, desc=self._path.stem, unit="config", mininterval=1 if sys.stderr.isatty() else 30
        ):
            start = time.process_time()
            try:
                with _quietly(), _within(_MOST_SECONDS):
                    outcome = task(name)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
                outcome = {"error": cause, "traceback": traceback.format_exc()}
            self.outcomes[name] = outcome | {"seconds": round(time.process_time() - start, 1)}
            with self._path.open("a", encoding="utf-8") as file:
                print(json.dumps({name: self.outcomes[name]}), file=file)
        return {name: self.outcomes[name] for name in configs}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        yield


@contextlib.contextmanager
def _within(seconds: int) -> Iterator[None]:
    def give_up(*_: object) -> NoReturn:
        raise TimeoutError(f"it took more than {seconds} seconds")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
