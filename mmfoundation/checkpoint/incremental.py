"""Write a .pth file one tensor at a time."""

import io
import pickle
import struct
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import torch
from torch import Tensor, TypedStorage, UntypedStorage

from mmfoundation.checkpoint.lazy_tensor import NotYetLoadedTensor
from mmfoundation.checkpoint.records import Record, buffer_of
from mmfoundation.parallel.nested import map_leaves
from mmfoundation.utils import StrPath, atomic_write

__all__ = ["IncrementalWriter", "incremental_save"]

_PROTOCOL = 2  # the only one that torch.load takes without trusting the file
_ALIGNMENT = 64  # of each storage in the file, so that it can be mapped
_HEADER_BYTES = 30 + 20 + 4  # a zip entry's fixed part, its 64-bit sizes, and the start of our padding
_CHUNK_BYTES = 2**22


@contextmanager
def incremental_save(path: StrPath) -> Iterator["IncrementalWriter"]:
    """Yield a writer of a file for `torch.load`. It replaces `path` only if the block saves and ends well.

    To tie weights, use one result of `store_early` twice. `save` copies any `NotYetLoadedTensor` straight
    from its file.
    """
    with atomic_write(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        writer = IncrementalWriter(file, archive)
        yield writer
        if not writer.saved:
            raise RuntimeError(f"{path} was not written, because the block did not call save()")


@dataclass
class _WrittenStorage:
    writer: "IncrementalWriter"
    persistent_id: tuple[Any, ...]

    def __reduce__(self) -> Any:
        raise pickle.PicklingError("what store_early returns can only be saved by the same writer")


@dataclass(repr=False)
class _WrittenTensor:
    recipe: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe


class IncrementalWriter:
    """What `incremental_save` yields."""

    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile) -> None:
        self.saved = False
        self._file, self._archive = file, archive
        self._written: dict[Any, _WrittenStorage] = {}

    def store_early(self, tensor: Tensor) -> object:
        """Write a tensor now, and return a stand-in for it, to be put anywhere in what `save` gets."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"store_early takes a tensor, got {type(tensor).__name__}")
        if isinstance(tensor, NotYetLoadedTensor):
            return _WrittenTensor(map_leaves(self._store_part, tensor.recipe))
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.is_nested
        if is_plain and tensor.untyped_storage().nbytes() > tensor.nbytes:  # leave out what it is a slice of
            tensor = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return _WrittenTensor(map_leaves(self._store_part, tensor.__reduce_ex__(_PROTOCOL)))

    def save(self, obj: Any) -> None:
        """Write the file's content, once. It may hold stand-ins, tensors and any `NotYetLoadedTensor`."""
        pickled = io.BytesIO()
        _Pickler(pickled, self).dump(obj)
        for name, data in [
            ("data.pkl", pickled.getvalue()),
            ("byteorder", sys.byteorder.encode()),
            ("version", b"3\n"),
        ]:
            self._write_entry(name, [data])
        self.saved = True

    def _store_part(self, part: Any) -> Any:
        if isinstance(part, Tensor):
            return self.store_early(part)
        if isinstance(part, Record):
            return self._write_once(part)
        # Not once: the caller may fill the same memory again.
        return self._write(part) if isinstance(part, TypedStorage | UntypedStorage) else part

    def _write_once(self, storage: Record | TypedStorage | UntypedStorage) -> _WrittenStorage:
        key = storage if isinstance(storage, Record) else _parts(storage)
        if key not in self._written:
            self._written[key] = self._write(storage)
        return self._written[key]

    def _write(self, storage: Record | TypedStorage | UntypedStorage) -> _WrittenStorage:
        if isinstance(storage, Record):
            dtype, size, location = storage.dtype, storage.nbytes, storage.location
        else:
            storage, dtype = _parts(storage)
            size, location = storage.nbytes(), torch.serialization.location_tag(storage)
        key = str(len(self._archive.infolist()))
        self._write_entry(f"data/{key}", _chunks(storage))
        kind = getattr(torch, torch.storage._dtype_to_storage_type_map()[dtype])
        return _WrittenStorage(self, ("storage", kind, key, location, size // dtype.itemsize))

    def _write_entry(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        if self.saved:
            raise RuntimeError("save() has been called, and nothing can be added after it")
        entry = zipfile.ZipInfo(f"archive/{name}")
        padding = -(self._file.tell() + _HEADER_BYTES + len(entry.filename)) % _ALIGNMENT
        entry.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
        with self._archive.open(entry, "w", force_zip64=True) as stream:
            for chunk in chunks:
                stream.write(chunk)


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], writer: IncrementalWriter) -> None:
        super().__init__(file, _PROTOCOL)
        self._writer = writer

    def reducer_override(self, obj: Any) -> Any:
        return obj.recipe if isinstance(obj, NotYetLoadedTensor) else NotImplemented

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, Record | TypedStorage | UntypedStorage):
            obj = self._writer._write_once(obj)
        return obj.persistent_id if isinstance(obj, _WrittenStorage) and obj.writer is self._writer else None


def _parts(storage: TypedStorage | UntypedStorage) -> tuple[UntypedStorage, torch.dtype]:
    if isinstance(storage, TypedStorage):
        return storage._untyped_storage, storage.dtype
    return storage, torch.uint8


def _chunks(storage: Record | UntypedStorage) -> Iterator[memoryview]:
    if isinstance(storage, UntypedStorage):
        on_cpu = storage.cpu()
        yield buffer_of(on_cpu)
        return
    for start in range(0, storage.nbytes, _CHUNK_BYTES):
        chunk = storage.source.read(storage.offset + start, min(_CHUNK_BYTES, storage.nbytes - start))
        yield buffer_of(chunk)
