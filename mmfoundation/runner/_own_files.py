"""The checkpoints that a run has read and written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmfoundation.fileio import FileClient

__all__ = ["OwnFiles"]


class OwnFiles:
    """Lets a run tell its files from those that another run in the same folder has saved over them."""

    def __init__(self) -> None:
        #: The checkpoint that the run was resumed from, and its iteration.
        self.origin: tuple[str, int] | None = None
        #: The `file_client_args` of the hook that is saving.
        self.storage: dict[str, Any] | None = None
        self._stamps: dict[str, tuple[int, int] | None] = {}

    @contextmanager
    def saving(self, path: str, file_client_args: dict[str, Any] | None) -> Iterator[None]:
        """The storage cannot be an argument of `save_checkpoint`, whose signature forks have copied."""
        self.storage = file_client_args
        try:
            yield
        finally:
            self.storage = None
        self._stamps[path] = _stamp(path)

    def remove(self, path: str, client: FileClient) -> None:
        """Remove a file, unless it has been replaced since this run saved it."""
        if self._stamps.pop(path, now := _stamp(path)) == now:
            client.remove(path)


def _stamp(path: str) -> tuple[int, int] | None:
    if not os.path.isfile(path):  # On remote storage, all files count as the run's own.
        return None
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns
