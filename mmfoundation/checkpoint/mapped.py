"""Read a large checkpoint as ordinary tensors that take memory only while they are copied from.

They are mapped from a nameless copy of the file. Mapping the file itself would kill the process once
something overwrote it, and `torch.save(checkpoint, same_path)` would destroy both.
"""

import mmap
import os
import shutil
import tempfile
import warnings
from contextvars import ContextVar
from typing import IO, Any

import torch
from torch import Tensor, TypedStorage
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from mmfoundation.checkpoint.pth_format import MapLocation, is_trusted
from mmfoundation.checkpoint.records import Record, Source, UnsupportedLayoutError, is_zip, typed
from mmfoundation.checkpoint.safe_pickle import ForbiddenContentError
from mmfoundation.checkpoint.safetensors_format import is_safetensors, open_safetensors
from mmfoundation.checkpoint.unpicklers import SafeUnpickler, TrustingUnpickler, unpickle_zip

__all__ = ["MappedReading", "read_mapped"]

_LARGE_FILE_BYTES = 2**25
# Counters and random states often outlive a checkpoint, and should not keep its copy on the disk.
_SMALL_STORAGE_BYTES = 2**14
_CHUNK_BYTES = 2**20

_reading: ContextVar["MappedReading | None"] = ContextVar("reading", default=None)


class MappedReading(TorchFunctionMode):
    """In this block large files are mapped, and each `Tensor.copy_` hands their pages back."""

    def __init__(self) -> None:
        super().__init__()
        self.mappings: list[mmap.mmap] = []

    def __enter__(self) -> "MappedReading":
        self._token = _reading.set(self)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _reading.reset(self._token)
        super().__exit__(*error)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func is Tensor.copy_:
            for mapping in self.mappings:
                mapping.madvise(mmap.MADV_DONTNEED)  # it is shared with its file, so no change is lost
        return result


def read_mapped(file: IO[bytes], map_location: MapLocation) -> Any | None:
    """The checkpoint, or None if it has to be read into memory, or might as well be."""
    reading, size = _reading.get(), os.fstat(file.fileno()).st_size
    if reading is None or size < _LARGE_FILE_BYTES or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    if not (is_safetensors(file) or is_zip(file)) or (mapping := _map_a_copy(file, size)) is None:
        return None
    source, move = Source(file), torch.serialization._get_restore_location(map_location)

    def storage_of(record: Record) -> TypedStorage:
        if record.nbytes <= _SMALL_STORAGE_BYTES or record.offset % record.dtype.itemsize:
            storage = source.read(record.offset, record.nbytes)
        else:
            data = torch.frombuffer(mapping, dtype=torch.uint8, count=record.nbytes, offset=record.offset)
            storage = data.untyped_storage()
        moved = move(storage, record.location)
        if moved is not storage:
            mapping.madvise(mmap.MADV_DONTNEED)
        return typed(moved, record.dtype)

    try:
        if is_safetensors(file):
            checkpoint = open_safetensors(
                source, lambda build, record, *rest: build(storage_of(record), *rest)
            )
        else:
            checkpoint = unpickle_zip(
                source, TrustingUnpickler if is_trusted() else SafeUnpickler, storage_of
            )
    except (UnsupportedLayoutError, ForbiddenContentError):  # torch's own reader knows more, and decides
        return None
    reading.mappings.append(mapping)
    return checkpoint


def _map_a_copy(file: IO[bytes], size: int) -> mmap.mmap | None:
    # Many systems keep /tmp in memory.
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    try:
        folder = "/var/tmp" if on_disk else tempfile.gettempdir()
        if shutil.disk_usage(folder).free < 2 * size:
            raise OSError(f"{folder} has too little room")
        file.seek(0)
        with (
            tempfile.TemporaryFile(dir=folder) as copy,
            tqdm.wrapattr(copy, "write", size, desc=os.path.basename(file.name), delay=5) as counted,
        ):
            shutil.copyfileobj(file, counted, _CHUNK_BYTES)
            copy.flush()
            return mmap.mmap(copy.fileno(), size)
    except OSError as error:
        message = (
            f"reading all of {file.name} into memory, for want of a temporary copy ({error}); see TMPDIR"
        )
        warnings.warn(message, stacklevel=2)
        return None
