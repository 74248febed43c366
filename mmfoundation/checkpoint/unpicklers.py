"""Unpickle what `torch.save` wrote while leaving the storages in the file."""

import functools
import io
import pickle
from collections.abc import Callable
from typing import IO, Any

import torch
from torch import Tensor

from mmfoundation.checkpoint import safe_pickle
from mmfoundation.checkpoint.lazy_tensor import NotYetLoadedTensor, load_all, stored_view
from mmfoundation.checkpoint.records import Record, Source, UnsupportedLayoutError, zip_entries
from mmfoundation.checkpoint.safe_pickle import ForbiddenContentError

__all__ = ["LazyUnpickler", "SafeUnpickler", "TrustingUnpickler", "unpickle_legacy", "unpickle_zip"]

_LEGACY_COUNT_BYTES = 8  # before each storage


class _RecordUnpickler(pickle._Unpickler):
    """Gives `storage_of(key, dtype, nbytes, location)` for each storage, once."""

    def __init__(self, file: IO[bytes], storage_of: Callable[[str, torch.dtype, int, str], Any]) -> None:
        super().__init__(file, encoding="utf-8")
        self._storage_of = functools.cache(storage_of)

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name.endswith("Storage") and name != "UntypedStorage":
            return torch.serialization.StorageType(name)
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> Any:
        _, kind, key, location, count, *view = pid
        if any(view):
            raise UnsupportedLayoutError("it holds views of storages, as torch 0.4 and older saved them")
        dtype = torch.uint8 if kind is torch.UntypedStorage else kind.dtype
        return self._storage_of(key, dtype, count * dtype.itemsize, location)

    def load(self) -> Any:
        value = super().load()
        with torch.sparse.check_sparse_tensor_invariants():  # wrong indices would read out of bounds
            torch._utils._validate_loaded_sparse_tensors()
        return value


class TrustingUnpickler(_RecordUnpickler):
    """Runs whatever the file asks for."""


class SafeUnpickler(_RecordUnpickler, safe_pickle.Unpickler):
    """Builds only what `safe_pickle` allows."""


class LazyUnpickler(SafeUnpickler):
    """Takes Records for storages, and makes NotYetLoadedTensors of them."""

    def load(self) -> Any:
        # Only its use shows whether an unknown name is a tensor subclass, so each is refused afterwards.
        self._unexplained: dict[object, str] = {}
        try:
            value = super().load()
        except EOFError:  # the name may only be cut short
            raise
        except Exception:  # such as from calling a placeholder
            self._refuse_unexplained()
            raise
        self._refuse_unexplained()
        return value

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._tensor" and name in ("_rebuild_from_type", "_rebuild_from_type_v2"):
            return functools.partial(self._subclass, getattr(torch._tensor, name))
        if module == "torch._utils" and name in _LAZY_FORMS:
            return functools.partial(_LAZY_FORMS[name], getattr(torch._utils, name))
        return super().find_class(module, name)

    def _unknown_name(self, path: str) -> object:
        self._unexplained[placeholder := object()] = path
        return placeholder

    def _refuse_unexplained(self) -> None:
        if self._unexplained:
            raise ForbiddenContentError(f"it refers to {next(iter(self._unexplained.values()))}")

    def _subclass(self, rebuild: Any, build: Any, cls: Any, arguments: Any, state: Any) -> Tensor:
        tensor = build(*arguments)
        if not isinstance(cls, type):
            self._unexplained.pop(cls, None)
            return tensor
        if not isinstance(tensor, NotYetLoadedTensor):
            return rebuild(lambda: tensor, cls, (), load_all(state))
        build, arguments = tensor.recipe
        recipe = rebuild, build, cls, arguments, state
        return NotYetLoadedTensor.like(tensor, *recipe, requires_grad=tensor.requires_grad)


def _parameter(rebuild: Any, tensor: Tensor, requires_grad: bool, *rest: Any) -> Tensor:
    if not isinstance(tensor, NotYetLoadedTensor):
        return _at_once(rebuild, tensor, requires_grad, *rest)
    return NotYetLoadedTensor.like(tensor, rebuild, tensor, requires_grad, *rest, requires_grad=requires_grad)


def _at_once(rebuild: Any, *arguments: Any) -> Tensor:
    return rebuild(*load_all(arguments))


_LAZY_FORMS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(["_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3"], stored_view),
    **dict.fromkeys(["_rebuild_parameter", "_rebuild_parameter_with_state"], _parameter),
    **dict.fromkeys(
        ["_rebuild_sparse_tensor", "_rebuild_qtensor", "_rebuild_meta_tensor_no_storage"], _at_once
    ),
}


def unpickle_zip(source: Source, unpickler: type[_RecordUnpickler], convert: Callable[[Record], Any]) -> Any:
    """Read a zip archive, with `convert(record)` for each storage."""
    pickled, places = zip_entries(source.file)

    def storage_of(key: str, dtype: torch.dtype, nbytes: int, location: str) -> Any:
        offset, size = places[key]
        if size != nbytes:
            raise ValueError(f"storage {key} has {size} bytes, and should have {nbytes}")
        return convert(Record(source, offset, nbytes, dtype, location))

    return unpickler(io.BytesIO(pickled), storage_of).load()


def unpickle_legacy(source: Source) -> Any:
    """Lazily read the format before torch 1.6: five pickles, then the storages that the last one lists."""
    file, records = source.file, dict[str, Record]()

    def storage_of(key: str, dtype: torch.dtype, nbytes: int, location: str) -> Record:
        return records.setdefault(key, Record(source, -1, nbytes, dtype, location))

    file.seek(0)
    if safe_pickle.load(file) != torch.serialization.MAGIC_NUMBER:
        raise ValueError("it does not start as files of torch.save do")
    _version, _platform = safe_pickle.load(file), safe_pickle.load(file)
    value = LazyUnpickler(file, storage_of).load()
    keys, end = safe_pickle.load(file), file.tell()
    for key in keys:
        records[key].offset = end + _LEGACY_COUNT_BYTES
        end = records[key].offset + records[key].nbytes
    if end > file.seek(0, io.SEEK_END):
        raise EOFError(f"its tensors end at byte {end:,}")
    return value
