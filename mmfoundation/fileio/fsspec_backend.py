"""Object stores and remote file systems, through fsspec."""

import errno
import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmfoundation.fileio.backends import BaseStorageBackend, ListingMixin
from mmfoundation.utils import StrPath, import_optional

__all__ = ["FsspecBackend"]


class FsspecBackend(ListingMixin, BaseStorageBackend):
    """Files at any URI that fsspec knows, such as `s3://bucket/key`. Writes make missing folders.

    Args:
        path_mapping: Replacements for the start of a path, as in `{"data/": "s3://bucket/data/"}`. The
            longest that fits is used.
        **storage_options: Passed to the file system, as `anon=True` is for S3.
    """

    def __init__(self, path_mapping: Mapping[str, str] | None = None, **storage_options: Any) -> None:
        import_optional("fsspec", "remote")  # Fail here, not later in a DataLoader's worker.
        self.path_mapping = dict(path_mapping or {})
        self.storage_options = storage_options

    @staticmethod
    def knows(scheme: str) -> bool:
        """Whether fsspec has heard of the scheme. Its driver may still need installing."""
        fsspec = import_optional("fsspec", "remote")
        return scheme in fsspec.registry or scheme in fsspec.available_protocols()

    def get(self, filepath: StrPath) -> bytes:
        system, path = self._locate(filepath)
        return system.cat_file(path)

    def put(self, obj: bytes, filepath: StrPath) -> None:
        from fsspec import AbstractFileSystem

        system, path = self._locate(filepath)
        if system.async_impl:  # An object store: it has no folders, and shows only finished uploads.
            system.pipe_file(path, obj)
            return
        if system.isdir(path):  # The move would put the file inside it.
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(filepath))
        folder = posixpath.dirname(path)
        system.makedirs(folder, exist_ok=True)
        if type(system).mv is AbstractFileSystem.mv:  # It cannot rename, and a copy is no safer than a write.
            system.pipe_file(path, obj)
            return
        temporary = posixpath.join(folder, f".tmp-{os.urandom(8).hex()}")
        try:
            system.pipe_file(temporary, obj)
            system.mv(temporary, path)
        except BaseException:
            with suppress(OSError):
                system.rm_file(temporary)
            raise

    def put_text(self, obj: str, filepath: StrPath, encoding: str = "utf-8") -> None:
        self.put(obj.encode(encoding), filepath)

    def remove(self, filepath: StrPath) -> None:
        system, path = self._locate(filepath)
        system.rm_file(path)  # `rm` would take a name with * or [ for a pattern.

    def exists(self, filepath: StrPath) -> bool:
        system, path = self._locate(filepath)
        return system.exists(path)

    def isdir(self, filepath: StrPath) -> bool:
        system, path = self._locate(filepath)
        return system.isdir(path)

    def isfile(self, filepath: StrPath) -> bool:
        system, path = self._locate(filepath)
        return system.isfile(path)

    def join_path(self, filepath: StrPath, *filepaths: StrPath) -> str:
        return posixpath.join(filepath, *filepaths)

    def _copy(self, filepath: StrPath, destination: Path) -> None:
        from fsspec.callbacks import TqdmCallback

        system, path = self._locate(filepath)
        bar = dict(desc=posixpath.basename(path), unit="B", unit_scale=True, delay=2)
        with TqdmCallback(tqdm_kwargs=bar) as progress:
            system.get_file(path, str(destination), callback=progress)

    def _walk(self, folder: StrPath, recursive: bool) -> Iterator[tuple[str, bool]]:
        system, root = self._locate(folder)
        if not system.isdir(root):
            raise FileNotFoundError(errno.ENOENT, "No such folder", str(folder))

        def visit(path: str, prefix: str) -> Iterator[tuple[str, bool]]:
            _, folders, files = next(system.walk(path, maxdepth=1, on_error="raise"))
            for name, is_dir in sorted((dict.fromkeys(files, False) | dict.fromkeys(folders, True)).items()):
                if is_dir or name[:1] not in ("", "."):  # "" is an object store's marker for the folder.
                    yield prefix + name, is_dir
                if is_dir and recursive:
                    yield from visit(posixpath.join(path, name), f"{prefix}{name}/")

        yield from visit(root, "")

    def _locate(self, filepath: StrPath) -> tuple[Any, str]:
        """The file system, which fsspec keeps one of for each process, and the path within it."""
        from fsspec.core import url_to_fs

        uri = os.fspath(filepath)
        if start := max(filter(uri.startswith, self.path_mapping), key=len, default=""):
            uri = self.path_mapping[start] + uri.removeprefix(start)
        scheme, separator, rest = uri.partition("://")
        return url_to_fs(scheme.lower() + separator + rest if separator else uri, **self.storage_options)
