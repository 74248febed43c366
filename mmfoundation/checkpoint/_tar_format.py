"""Read the tar files that torch wrote until early 2017, such as resnet50-19c8e357.pth, and run no code.

`storages` has a count, then for each a pickled (key, device, class), its length and its bytes, and last the
pickled views. `tensors` has a count, then for each a pickled (key, storage, class) and its geometry. `pickle`
is the object itself, which names tensors by their keys.
"""

import pickle
import struct
import tarfile
from typing import IO, Any

import torch
from torch import Tensor

from mmfoundation.checkpoint import safe_pickle

__all__ = ["is_tar", "read_tar"]

_DTYPES = {
    **dict(Double=torch.float64, Float=torch.float32, Half=torch.float16),
    **dict(Long=torch.int64, Int=torch.int32, Short=torch.int16, Char=torch.int8, Byte=torch.uint8),
}
_CLASSES = {f"{name}{kind}": dtype for name, dtype in _DTYPES.items() for kind in ("Storage", "Tensor")}


def is_tar(file: IO[bytes]) -> bool:
    file.seek(257)
    return file.read(5) == b"ustar"


def read_tar(file: IO[bytes], map_location: Any) -> Any:
    move = torch.serialization._get_restore_location(map_location)
    objects: dict[int, Tensor] = {}  # A storage is kept as a flat tensor.

    def load(part: IO[bytes]) -> Any:
        return _Unpickler(part, objects).load()

    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        storages, tensors, whole = (_member(archive, name) for name in ("storages", "tensors", "pickle"))
        for _ in range(load(storages)):
            key, device, dtype = load(storages)
            (length,) = _integers(storages, 1)
            data = bytearray(storages.read(length * dtype.itemsize))
            flat = torch.frombuffer(data, dtype=dtype, count=length).clone() if length else torch.empty(0)
            storage = move(flat.untyped_storage(), device)
            objects[key] = torch.empty(0, dtype=dtype, device=storage.device).set_(storage)
        for key, root, start, length in load(storages):
            objects[key] = objects[root].narrow(0, start, length)
        for _ in range(load(tensors)):
            key, flat_key, _kind = load(tensors)
            (dimensions,) = struct.unpack("<i4x", tensors.read(8))
            shape, strides, (start,) = (_integers(tensors, count) for count in (dimensions, dimensions, 1))
            flat = objects[flat_key]
            objects[key] = flat.as_strided(shape, strides, flat.storage_offset() + start)  # It checks bounds.
        return load(whole)


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if (member := archive.extractfile(name)) is None:
        raise tarfile.ReadError(f"{name} is not a file")
    return member


def _integers(part: IO[bytes], count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}q", part.read(8 * count))


class _Unpickler(safe_pickle.Unpickler):
    dispatch = dict(safe_pickle.Unpickler.dispatch)  # noqa: RUF012

    def __init__(self, file: IO[bytes], objects: dict[int, Tensor]) -> None:
        super().__init__(file, encoding="utf-8")
        self._objects = objects

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in _CLASSES:
            return _CLASSES[name]
        return super().find_class(module, name)

    def persistent_load(self, key: Any) -> Tensor:
        return self._objects[int(key)]

    def _build(self) -> None:
        """A parameter's state was then its data, gradient, hooks, requires_grad and volatile."""
        if type(self.stack[-2]) is not torch.nn.Parameter:
            return super()._build()
        data, _grad, _hooks, requires_grad, _volatile = self.stack.pop()
        self.stack[-1].requires_grad_(False).data = data
        self.stack[-1].requires_grad_(bool(requires_grad))
        return None

    dispatch[pickle.BUILD[0]] = _build
