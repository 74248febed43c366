"""A `pickle_module` for `torch.load` that builds tensors and plain data, and calls nothing else.

torch's own restricted unpickler cannot fill a ConfigDict, and can only be taught numpy through a list that
the whole process shares.
"""

import argparse
import codecs
import collections
import functools
import pathlib
import pickle
import re
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np
import torch

from mmfoundation.config import Config, ConfigDict

__all__ = ["ForbiddenContentError", "Unpickler", "load"]

# Object and structured dtypes are left out: with them a file could make numpy follow pointers of its own.
_PLAIN_DTYPE = re.compile(r"[biufcSU]\d+")
_STATEFUL = (collections.OrderedDict, np.ndarray, argparse.Namespace, Config)
_STANDARD: dict[int, Any] = pickle._Unpickler.dispatch  # what each opcode normally does
_ARRAY_CLASS = object()  # stands for np.ndarray, which files name but must not call


class ForbiddenContentError(pickle.UnpicklingError):
    """The file asks for something other than tensors and plain data."""


# The C implementation has no way to check the targets of BUILD and SETITEM.
class Unpickler(pickle._Unpickler):
    """Looks names up in a fixed table, and lets the file modify nothing but the data that it has built."""

    dispatch: ClassVar[dict[int, Any]] = dict(_STANDARD)
    read: Callable[[int], bytes]
    stack: list[Any]
    metastack: list[list[Any]]

    def find_class(self, module: str, name: str) -> Any:
        # torch.save writes protocol 2, which has Python 2's name for this module.
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        for allowed in (_allowed_globals(), _user_globals()):
            if path in allowed:
                return allowed[path]
        return self._unknown_name(path)

    def _unknown_name(self, path: str) -> Any:
        if not self.read(1):
            raise EOFError("the file ends in the middle of a name")
        raise ForbiddenContentError(f"it refers to {path}")

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, np.dtype):
            # The stored flags could claim that the dtype holds objects, so take only the byte order.
            self.stack[-1] = target.newbyteorder(state[1]).__reduce__()[2]
        elif isinstance(target, ConfigDict):
            self.stack.pop()  # its items came before; the state only repeats them
            return
        elif not isinstance(target, _STATEFUL) and type(target) not in _user_globals().values():
            raise ForbiddenContentError(f"it sets attributes of {target!r}")
        _STANDARD[pickle.BUILD[0]](self)

    def _set_item(self) -> None:
        _require_dict(self.stack[-3])
        _STANDARD[pickle.SETITEM[0]](self)

    def _set_items(self) -> None:
        _require_dict(self.metastack[-1][-1])
        _STANDARD[pickle.SETITEMS[0]](self)

    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.SETITEM[0]] = _set_item
    dispatch[pickle.SETITEMS[0]] = _set_items


def load(file: IO[bytes], **options: Any) -> Any:
    """Read one pickle. torch calls this for the header of a file in its older, non-zip format."""
    return Unpickler(file, **options).load()


def _require_dict(target: object) -> None:
    if not isinstance(target, dict):
        raise ForbiddenContentError(f"it sets items of a {type(target).__name__}")


def _dtype(code: str, *_options: bool) -> np.dtype:
    if not _PLAIN_DTYPE.fullmatch(code):
        raise ForbiddenContentError(
            f"it holds numpy data of dtype {code!r}, which is neither numbers nor text"
        )
    return np.dtype(code, copy=True)  # the file goes on to set its byte order


def _array(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    return np.frombuffer(bytearray(data), dtype).reshape(shape, order=order)


def _scalar(dtype: np.dtype, data: bytes) -> Any:
    return _array(data, dtype, ())[()] if dtype.itemsize else dtype.type()


def _empty_array(*_placeholders: object) -> np.ndarray:
    return np.empty(0)  # the shape, dtype and data follow as its state


def _latin1(text: str, _encoding: str) -> bytes:
    return codecs.encode(text, "latin1")  # how protocol 2 spells bytes


def _history_method(owner: object, name: str) -> None:
    """mmengine stores four methods with each logged history. Nothing is looked up for them."""
    if owner is not argparse.Namespace or name not in ("current", "max", "mean", "min"):
        raise ForbiddenContentError("it refers to builtins.getattr")


@functools.cache
def _allowed_globals() -> dict[str, Any]:
    plain = [bytes, bytearray, complex, dict, float, frozenset, list, set, slice, tuple, argparse.Namespace]
    plain += [collections.OrderedDict, collections.Counter, collections.defaultdict]
    plain += [torch.Size, torch.device, torch.Tensor, torch.nn.Parameter, torch.UntypedStorage]
    allowed: dict[str, Any] = {f"{cls.__module__}.{cls.__name__}": cls for cls in plain}
    allowed |= {
        "_codecs.encode": _latin1,
        "builtins.getattr": _history_method,
        "builtins.int": int,
        "builtins.long": int,
        "builtins.range": range,
        "builtins.xrange": range,
        "mmengine.logging.history_buffer.HistoryBuffer": argparse.Namespace,  # its fields, and no code
        "numpy.dtype": _dtype,
        "numpy.ndarray": _ARRAY_CLASS,
        "torch.serialization._get_layout": torch.serialization._get_layout,
        "torch.torch_version.TorchVersion": str,
    }
    for core in ("numpy.core", "numpy._core"):  # numpy 1 and 2
        allowed[f"{core}.multiarray._reconstruct"] = _empty_array
        allowed[f"{core}.multiarray.scalar"] = _scalar
        allowed[f"{core}.numeric._frombuffer"] = _array
    for module in ("pathlib", "pathlib._local"):  # Python 3.13 has the second
        allowed[f"{module}.PosixPath"] = allowed[f"{module}.WindowsPath"] = pathlib.Path
    for module in ("mmcv.utils.config", "mmengine.config.config", "mmfoundation.config.config_dict"):
        allowed[f"{module}.ConfigDict"] = ConfigDict
    for module in ("mmcv.utils.config", "mmfoundation.config.config"):
        allowed[f"{module}.Config"] = Config
    for kind in ("tensor", "tensor_v2", "tensor_v3", "parameter", "sparse_tensor", "qtensor"):
        allowed[f"torch._utils._rebuild_{kind}"] = getattr(torch._utils, f"_rebuild_{kind}")
    for name, value in vars(torch).items():
        if type(value) in (torch.dtype, torch.qscheme):
            allowed[f"torch.{name}"] = value
    return allowed


def _user_globals() -> dict[str, Any]:
    """What the user has vouched for with `torch.serialization.add_safe_globals`."""
    entries = [
        entry if isinstance(entry, tuple) else (entry, f"{entry.__module__}.{entry.__qualname__}")
        for entry in torch.serialization.get_safe_globals()
    ]
    return {path: value for value, path in entries}
