"""Read a large checkpoint as ordinary tensors that take memory only while they are copied from.

They are mapped from a nameless copy of the file. Mapping the file itself would kill the process once
something overwrote it, and `torch.save(checkpoint, same_path)` would destroy both.

`torch.load(mmap=True)` cannot serve: it does not tell where its mapping lies, so pages that have been read
could not be handed back, and the whole file would end up resident.
"""

import ctypes
import mmap
import os
import shutil
import sys
import tempfile
import warnings
from contextlib import ExitStack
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
_CHUNK_BYTES = 2**26
_MAP_FIXED = 0x10  # Linux's, which the mmap module lacks

_reading: ContextVar["MappedReading | None"] = ContextVar("reading", default=None)


class MappedReading(TorchFunctionMode):
    """In this block large files are mapped, and each `Tensor.copy_` hands their pages back.

    The mappings are shared with their files meanwhile, so that a page that was changed survives that. They
    become private as the block ends, and a forked child's writes are then its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.mappings: list[mmap.mmap] = []
        self._copies: list[IO[bytes]] = []

    def __enter__(self) -> "MappedReading":
        self._token = _reading.set(self)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _reading.reset(self._token)
        super().__exit__(*error)
        while self.mappings:
            with self._copies.pop() as copy:
                _make_private(self.mappings.pop(), copy)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func is Tensor.copy_:
            for mapping in self.mappings:
                mapping.madvise(mmap.MADV_DONTNEED)
        return result

    def _map(self, copy: IO[bytes]) -> mmap.mmap:
        self.mappings.append(mmap.mmap(copy.fileno(), 0))
        self._copies.append(copy)
        return self.mappings[-1]


def read_mapped(file: IO[bytes], map_location: MapLocation) -> Any | None:
    """The checkpoint, or None if it has to be read into memory, or might as well be."""
    reading, size = _reading.get(), os.fstat(file.fileno()).st_size
    if reading is None or size < _LARGE_FILE_BYTES or sys.platform != "linux":
        return None
    if not (is_safetensors(file) or is_zip(file)) or (copy := _nameless_copy(file, size)) is None:
        return None
    mapping = reading._map(copy)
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
            return open_safetensors(source, lambda build, record, *rest: build(storage_of(record), *rest))
        return unpickle_zip(source, TrustingUnpickler if is_trusted() else SafeUnpickler, storage_of)
    except (UnsupportedLayoutError, ForbiddenContentError):  # torch's own reader knows more, and decides
        return None


def _make_private(mapping: mmap.mmap, file: IO[bytes]) -> None:
    """Map `file` again at the same address, to be copied on writing."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    access = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    place = ctypes.c_void_p(address), ctypes.c_size_t(len(mapping))
    if libc.mmap(*place, *access, file.fileno(), ctypes.c_long(0)) != address:
        raise MemoryError(f"the checkpoint could not be mapped: {os.strerror(ctypes.get_errno())}")


def _nameless_copy(file: IO[bytes], size: int) -> IO[bytes] | None:
    # Many systems keep /tmp in memory.
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    try:
        folder = "/var/tmp" if on_disk else tempfile.gettempdir()
        if shutil.disk_usage(folder).free < 2 * size:
            raise OSError(f"{folder} has too little room")
        with (
            ExitStack() as on_failure,
            tqdm(
                desc=os.path.basename(file.name), total=size, unit="B", unit_scale=True, delay=5
            ) as progress,
        ):
            copy = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
            done = 0
            while count := os.sendfile(copy.fileno(), file.fileno(), done, _CHUNK_BYTES):
                done += count
                progress.update(count)
            on_failure.pop_all()
            return copy
    except OSError as error:
        message = (
            f"reading all of {file.name} into memory, for want of a temporary copy ({error}); see TMPDIR"
        )
        warnings.warn(message, stacklevel=2)
        return None
