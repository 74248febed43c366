"""Read files that `torch.save` wrote."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any

import torch

from mmfoundation.checkpoint import safe_pickle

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
    # torch goes first: it knows every kind of tensor, and it turns away TorchScript and tar archives,
    # which are read by other code than the unpickler.
    try:
        return torch.load(file, map_location, weights_only=True, mmap=False)
    except pickle.UnpicklingError:
        file.seek(0)
    except RuntimeError as error:
        if "weights_only" not in str(error):
            raise
        raise safe_pickle.ForbiddenContentError("it is a TorchScript or tar archive") from error
    with torch.sparse.check_sparse_tensor_invariants():  # wrong indices would read out of bounds
        return torch.load(file, map_location, safe_pickle, weights_only=False, mmap=False)
