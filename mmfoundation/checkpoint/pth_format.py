"""Read files that `torch.save` wrote."""

import os
import pickle
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any

import torch

from mmfoundation.checkpoint import safe_pickle
from mmfoundation.checkpoint._tar_format import is_tar, read_tar
from mmfoundation.checkpoint.records import is_zip

__all__ = ["TRUST_VARIABLE", "MapLocation", "is_trusted", "read_pth", "trusting"]

MapLocation = str | torch.device | dict[str, str] | Callable[..., Any] | None

TRUST_VARIABLE = "MMFOUNDATION_TRUST_CHECKPOINTS"

# Not an argument, because it has to pass through loaders that users register.
_trusted = ContextVar("trusted", default=False)


@contextmanager
def trusting(trusted: bool) -> Iterator[None]:
    """If `trusted`, let the files that are read inside this block run code."""
    token = _trusted.set(trusted or _trusted.get())
    try:
        yield
    finally:
        _trusted.reset(token)


def is_trusted() -> bool:
    """Whether a file that is read now may run code."""
    return _trusted.get() or os.environ.get(TRUST_VARIABLE) == "1"


def read_pth(file: IO[bytes], map_location: MapLocation) -> Any:
    """`torch.load`, raising `ForbiddenContentError` if the file needs to run code and is not trusted."""
    file.seek(0)
    if is_trusted():
        return torch.load(file, map_location, weights_only=False, mmap=False)
    # Under weights_only, torch refuses both of these too, as they are read by other code than its unpickler.
    if is_zip(file) and _is_torchscript(file):
        raise safe_pickle.ForbiddenContentError("it is a TorchScript archive")
    if not is_zip(file) and is_tar(file):
        return read_tar(file, map_location)
    try:
        file.seek(0)
        return torch.load(file, map_location, weights_only=True, mmap=False)  # It knows every kind of tensor.
    except pickle.UnpicklingError:
        file.seek(0)
    with torch.sparse.check_sparse_tensor_invariants():  # wrong indices would read out of bounds
        return torch.load(file, map_location, safe_pickle, weights_only=False, mmap=False)


def _is_torchscript(file: IO[bytes]) -> bool:
    with zipfile.ZipFile(file) as archive:
        return any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist())
