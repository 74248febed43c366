"""Where the bytes of each tensor lie in a file, and reading them from there."""

import ctypes
import os
import struct
import sys
import threading
import weakref
import zipfile
from dataclasses import dataclass
from typing import IO

import torch
from torch import TypedStorage, UntypedStorage

__all__ = ["Record", "Source", "UnsupportedLayoutError", "buffer_of", "is_zip", "typed", "zip_entries"]

_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip entry; it ends with the lengths of what follows it


class UnsupportedLayoutError(ValueError):
    """The file may be sound, but its tensors cannot be read one at a time."""


class Source:
    """An open file that threads can read parts of. It notices being overwritten."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._stamp = self._current_stamp()
        self._lock = threading.Lock()
        self._in_use: weakref.WeakValueDictionary = weakref.WeakValueDictionary()

    def read(self, offset: int, size: int) -> UntypedStorage:
        """These bytes of the file. Asking again while they are in use gives the same memory."""
        if self.file.closed:
            raise ValueError(f"{self.file.name} is closed; load its tensors inside the `with` block")
        with self._lock:
            if (storage := self._in_use.get((offset, size))) is None:
                storage = UntypedStorage(size)
                self.file.seek(offset)
                count = self.file.readinto(buffer_of(storage))  # type: ignore[attr-defined]
                if count != size or self._current_stamp() != self._stamp:
                    raise OSError(f"{self.file.name} was overwritten while it was open")
                self._in_use[offset, size] = storage
        return storage

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns


@dataclass(eq=False)
class Record:
    """One storage in a file. `location` is the device that it was saved from."""

    source: Source
    offset: int
    nbytes: int
    dtype: torch.dtype
    location: str = "cpu"

    def read(self) -> TypedStorage:
        return typed(self.source.read(self.offset, self.nbytes), self.dtype)


def typed(storage: UntypedStorage, dtype: torch.dtype) -> TypedStorage:
    """The form in which torch's functions for unpickling take a storage."""
    return TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def buffer_of(storage: UntypedStorage) -> memoryview:
    """A CPU storage's bytes, valid while it lives. Going through numpy would freeze its size for good."""
    if not storage.nbytes():
        return memoryview(bytearray())
    return memoryview((ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())).cast("B")


def is_zip(file: IO[bytes]) -> bool:
    """Whether the file starts as those do that `torch.save` has written since torch 1.6."""
    file.seek(0)
    return file.read(4) == b"PK\x03\x04"


def zip_entries(file: IO[bytes]) -> tuple[bytes, dict[str, tuple[int, int]]]:
    """The pickle in an archive of `torch.save`, and the offset and size of each storage by its key."""
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "constants.pkl" in entries:
            raise UnsupportedLayoutError("it is a TorchScript archive")
        if (
            archive.read(entries["byteorder"]).decode() if "byteorder" in entries else "little"
        ) != sys.byteorder:
            raise UnsupportedLayoutError("it was saved on a machine of the other byte order")
        pickled = archive.read(entries["data.pkl"])
    places = {}
    for name, entry in entries.items():
        if name.startswith("data/"):
            if entry.compress_type != zipfile.ZIP_STORED:
                raise UnsupportedLayoutError("it was compressed after saving")
            file.seek(entry.header_offset)
            header = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
            places[name.removeprefix("data/")] = entry.header_offset + header, entry.file_size
    return pickled, places
