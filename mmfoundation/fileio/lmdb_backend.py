"""Reading the values of an LMDB database as files."""

import errno
import os
import threading
from typing import Any

from mmfoundation.fileio.backends import BaseStorageBackend
from mmfoundation.utils import StrPath, import_optional

__all__ = ["LmdbBackend"]

# LMDB lets a process open a database only once, and a handle must not be used after a fork. So handles are
# kept here by path, each with the id of the process that opened it.
_handles: dict[str, tuple[int, Any]] = {}
_opening = threading.Lock()


class LmdbBackend(BaseStorageBackend):
    """Read-only files whose paths are the UTF-8 keys of a database, which each process opens on first use.

    Args:
        db_path: The database.
        readonly: Passed to `lmdb.open`, as are `lock`, `readahead` and `kwargs`. The defaults suit random
            reads of a database that nobody is writing. Backends on one database share the first's options.
    """

    def __init__(
        self,
        db_path: StrPath,
        readonly: bool = True,
        lock: bool = False,
        readahead: bool = False,
        **kwargs: Any,
    ) -> None:
        import_optional("lmdb", "lmdb")  # Fail here, not later in a DataLoader's worker.
        self.db_path = os.path.realpath(db_path)
        self._options = dict(readonly=readonly, lock=lock, readahead=readahead, **kwargs)

    def get(self, filepath: StrPath) -> bytes:
        with self._database().begin() as transaction:
            value = transaction.get(str(filepath).encode())
        if value is None:
            raise FileNotFoundError(errno.ENOENT, f"No such key in {self.db_path}", str(filepath))
        return value

    def exists(self, filepath: StrPath) -> bool:
        with self._database().begin() as transaction:
            return transaction.cursor().set_key(str(filepath).encode())

    isfile = exists

    def close(self) -> None:
        """Let go of the database, so that this process may open it to write. The next read reopens it."""
        if handle := _handles.pop(self.db_path, None):
            handle[1].close()

    def _database(self) -> Any:
        if not self._is_open():
            with _opening:
                if not self._is_open():
                    self.close()
                    database = import_optional("lmdb", "lmdb").open(self.db_path, **self._options)
                    _handles[self.db_path] = os.getpid(), database
        return _handles[self.db_path][1]

    def _is_open(self) -> bool:
        return _handles.get(self.db_path, (None,))[0] == os.getpid()
