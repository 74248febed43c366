"""Keep processes that choose the same name out of each other's files."""

import itertools
import os
import sys
from collections.abc import Iterator
from typing import IO

from mmfoundation.utils.path import StrPath

__all__ = ["numbered", "open_unshared"]


def numbered(name: str) -> Iterator[str]:
    """`name`, then `name_2`, `name_3` and so on."""
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))


def open_unshared(path: StrPath) -> IO[str]:
    """Open a file to write it anew, or a numbered one beside it while another process is writing that."""
    stem, suffix = os.path.splitext(path)
    files = (open(name + suffix, "a", encoding="utf-8") for name in numbered(stem))  # noqa: SIM115
    while not _lock(file := next(files)):
        file.close()
    if os.path.isfile(file.name):
        file.truncate(0)
    return file


def _lock(file: IO[str]) -> bool:
    if sys.platform == "win32" or not os.path.isfile(file.name):  # Anyone may write to /dev/null.
        return True
    import fcntl

    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)  # Some drives have no locks.
    return True
