"""One interface over all storage backends."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from mmfoundation.fileio.backends import BaseStorageBackend, HardDiskBackend, HTTPBackend
from mmfoundation.fileio.fsspec_backend import FsspecBackend
from mmfoundation.fileio.lmdb_backend import LmdbBackend
from mmfoundation.utils import StrPath, is_filepath

__all__ = ["FileClient", "storage_args"]

_Backend = type[BaseStorageBackend]


class FileClient:
    """Reads and writes files through a backend. What the backend lacks raises NotImplementedError.

    Args:
        backend: A registered name, such as "disk", "http", "lmdb" or "fsspec".
        prefix: A URI scheme that chooses the backend if `backend` is None. fsspec serves the schemes that
            no other backend has. With neither, it is the disk.
        **kwargs: Passed to the backend. Clients with equal arguments share one, and so its connections.

    Attributes:
        client: The backend.
    """

    _backends: ClassVar[dict[str, _Backend]] = {
        "disk": HardDiskBackend,
        "fsspec": FsspecBackend,
        "http": HTTPBackend,
        "lmdb": LmdbBackend,
        "local": HardDiskBackend,
    }
    _prefix_to_backends: ClassVar[dict[str, _Backend]] = {"http": HTTPBackend, "https": HTTPBackend}
    _shared: ClassVar[dict[tuple[_Backend, str], BaseStorageBackend]] = {}

    def __init__(self, backend: str | None = None, prefix: str | None = None, **kwargs: Any) -> None:
        if backend is None and prefix is not None:
            what, name, known = "prefix", prefix.lower(), self._prefix_to_backends
            if name not in known and FsspecBackend.knows(name):
                known = {name: FsspecBackend}
        else:
            what, name, known = "backend", backend or "disk", self._backends
        if name not in known:
            raise ValueError(
                f"unknown storage {what} {name!r}: use one of {sorted(known)} or a URI that fsspec knows, "
                "or add it with FileClient.register_backend"
            )
        key = (known[name], repr(sorted(kwargs.items())))
        if key not in self._shared:
            self._shared[key] = known[name](**kwargs)
        self.client = self._shared[key]

    @property
    def name(self) -> str:
        return self.client.name

    @property
    def allow_symlink(self) -> bool:
        return self.client.allow_symlink

    @staticmethod
    def parse_uri_prefix(uri: StrPath) -> str | None:
        """The scheme of `uri`: "s3" for "s3://a" and for "cluster:s3://a", None for a local path."""
        if not is_filepath(uri):
            raise TypeError(f"expected a path or a URI, got {type(uri).__name__}")
        head, separator, _ = os.fspath(uri).partition("://")
        return head.rpartition(":")[2] if separator else None

    @classmethod
    def infer_client(
        cls, file_client_args: Mapping[str, Any] | None = None, uri: StrPath | None = None
    ) -> "FileClient":
        """The client that `file_client_args` describes, or else the one for the scheme of `uri`."""
        if file_client_args is not None:
            return cls(**file_client_args)
        if uri is None:
            raise ValueError("infer_client needs file_client_args or a uri")
        return cls(prefix=cls.parse_uri_prefix(uri))

    @classmethod
    def register_backend(
        cls,
        name: str,
        backend: _Backend | None = None,
        force: bool = False,
        prefixes: str | Sequence[str] | None = None,
    ) -> Any:
        """Register a subclass of `BaseStorageBackend`, as a call or as a decorator.

        Args:
            name: What to pass as `backend` to get it.
            backend: The class. Without it, a decorator is returned.
            force: Replace whatever holds the name or the prefixes.
            prefixes: The URI schemes it serves.
        """
        if not isinstance(name, str):
            raise TypeError(f"a backend's name is a str, got {name!r}")
        if backend is None:
            return lambda backend: cls.register_backend(name, backend, force, prefixes)
        if not (isinstance(backend, type) and issubclass(backend, BaseStorageBackend)):
            raise TypeError(f"a backend is a subclass of BaseStorageBackend, got {backend!r}")
        schemes = [prefixes] if isinstance(prefixes, str) else prefixes or []
        slots = [(cls._backends, name), *((cls._prefix_to_backends, scheme.lower()) for scheme in schemes)]
        for table, key in slots:
            if key in table and not force:
                raise KeyError(f"{key} already belongs to {table[key].__name__}; force=True replaces it")
        for table, key in slots:
            table[key] = backend
        return backend

    def get(self, filepath: StrPath) -> bytes:
        """Read a file's bytes."""
        return self.client.get(filepath)

    def get_text(self, filepath: StrPath, encoding: str = "utf-8") -> str:
        """Read a file's text."""
        return self.client.get_text(filepath, encoding)

    def get_local_path(self, filepath: StrPath) -> AbstractContextManager[StrPath]:
        """A context that yields a local path to the file, which is a temporary copy if need be."""
        return self.client.get_local_path(os.fspath(filepath))

    def put(self, obj: bytes, filepath: StrPath) -> None:
        """Write bytes to a file."""
        self._call("put", obj, filepath)

    def put_text(self, obj: str, filepath: StrPath) -> None:
        """Write text to a file."""
        self._call("put_text", obj, filepath)

    def remove(self, filepath: StrPath) -> None:
        self._call("remove", filepath)

    def exists(self, filepath: StrPath) -> bool:
        return self._call("exists", filepath)

    def isdir(self, filepath: StrPath) -> bool:
        return self._call("isdir", filepath)

    def isfile(self, filepath: StrPath) -> bool:
        return self._call("isfile", filepath)

    def join_path(self, filepath: StrPath, *filepaths: StrPath) -> str:
        return self._call("join_path", filepath, *filepaths)

    def list_dir_or_file(
        self,
        dir_path: StrPath,
        list_dir: bool = True,
        list_file: bool = True,
        suffix: str | tuple[str, ...] | None = None,
        recursive: bool = False,
    ) -> Iterator[str]:
        """Yield the paths in a folder, relative to it, leaving out hidden files.

        `suffix` keeps only the files that end with it, and needs `list_dir=False`.
        """
        return self._call("list_dir_or_file", dir_path, list_dir, list_file, suffix, recursive)

    def _call(self, method: str, *args: Any) -> Any:
        if not hasattr(self.client, method):
            raise NotImplementedError(f"{self.name} does not support {method}")
        return getattr(self.client, method)(*args)


def storage_args(
    file_client_args: Mapping[str, Any] | None, backend_args: Mapping[str, Any] | None, uri: StrPath
) -> Mapping[str, Any] | None:
    """`FileClient`'s arguments, from either spelling. `backend_args` may leave the backend to `uri`."""
    if backend_args is None:
        return file_client_args
    if file_client_args is not None:
        raise ValueError("give either file_client_args or backend_args, not both")
    return {"prefix": FileClient.parse_uri_prefix(uri), **backend_args}
