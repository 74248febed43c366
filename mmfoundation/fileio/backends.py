"""Places where files are stored."""

import io
import json
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from mmfoundation.fileio._http import chunks_of
from mmfoundation.utils import StrPath, atomic_write
from mmfoundation.utils.errors import add_note
from mmfoundation.utils.path import walk

__all__ = ["BaseStorageBackend", "HTTPBackend", "HardDiskBackend", "ListingMixin"]


class BaseStorageBackend(ABC):
    """A place to read files from. A subclass needs only `get`, and may add any method of `FileClient`."""

    _allow_symlink = False

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def allow_symlink(self) -> bool:
        return self._allow_symlink

    @abstractmethod
    def get(self, filepath: StrPath) -> bytes:
        """Return the file's content."""

    def get_text(self, filepath: StrPath, encoding: str = "utf-8") -> str:
        """Return the file's text, with plain newlines. A byte order mark overrides the default encoding."""
        content = bytes(self.get(filepath))
        if encoding.lower() in ("utf-8", "utf8"):
            encoding = json.detect_encoding(content)
        try:
            return io.TextIOWrapper(io.BytesIO(content), encoding).read()
        except UnicodeDecodeError as error:
            error.reason += f" in {filepath}; save it as UTF-8"
            raise

    @contextmanager
    def get_local_path(self, filepath: StrPath) -> Iterator[StrPath]:
        """Yield the path of a temporary copy, which has the same suffix."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy" + Path(urlsplit(str(filepath)).path).suffix)
            self._copy(filepath, copy)
            yield str(copy)

    def _copy(self, filepath: StrPath, destination: Path) -> None:
        destination.write_bytes(self.get(filepath))


class ListingMixin(ABC):
    """`FileClient.list_dir_or_file`, for a backend that has folders."""

    def list_dir_or_file(
        self,
        dir_path: StrPath,
        list_dir: bool = True,
        list_file: bool = True,
        suffix: str | tuple[str, ...] | None = None,
        recursive: bool = False,
    ) -> Iterator[str]:
        if suffix is not None and (list_dir or not isinstance(suffix, str | tuple)):
            raise TypeError(f"suffix is a str or a tuple, and needs list_dir=False; got {suffix!r}")
        return (
            name
            for name, is_dir in self._walk(dir_path, recursive)
            if (list_dir if is_dir else list_file and name.endswith("" if suffix is None else suffix))
        )

    @abstractmethod
    def _walk(self, folder: StrPath, recursive: bool) -> Iterator[tuple[str, bool]]:
        """Yield (relative path, is a folder) for the folders and visible files, sorted by name."""


class HardDiskBackend(ListingMixin, BaseStorageBackend):
    """Local files. Writes are atomic and make missing folders."""

    _allow_symlink = True

    def get(self, filepath: StrPath) -> bytes:
        return Path(filepath).read_bytes()

    def put(self, obj: bytes, filepath: StrPath) -> None:
        with atomic_write(filepath) as file:
            file.write(obj)

    def put_text(self, obj: str, filepath: StrPath, encoding: str = "utf-8") -> None:
        with atomic_write(filepath, "w", encoding) as file:
            file.write(obj)

    def remove(self, filepath: StrPath) -> None:
        os.remove(filepath)

    def exists(self, filepath: StrPath) -> bool:
        return os.path.exists(filepath)

    def isdir(self, filepath: StrPath) -> bool:
        return os.path.isdir(filepath)

    def isfile(self, filepath: StrPath) -> bool:
        return os.path.isfile(filepath)

    def join_path(self, filepath: StrPath, *filepaths: StrPath) -> str:
        return os.path.join(filepath, *filepaths)

    @contextmanager
    def get_local_path(self, filepath: StrPath) -> Iterator[StrPath]:
        yield filepath

    def _walk(self, folder: StrPath, recursive: bool) -> Iterator[tuple[str, bool]]:
        return walk(folder, recursive)


class HTTPBackend(BaseStorageBackend):
    """Read-only files over HTTP and HTTPS.

    Args:
        timeout: How many seconds the server may stay silent.
    """

    def __init__(self, timeout: float = 60) -> None:
        self.timeout = timeout

    def get(self, filepath: StrPath) -> bytes:
        if urlsplit(str(filepath)).scheme not in ("http", "https"):
            raise ValueError(f"expected an http:// or https:// address, got {filepath}")
        try:
            return b"".join(chunks_of(str(filepath), self.timeout))
        except Exception as error:
            add_note(error, f"while fetching {filepath}")
            raise
