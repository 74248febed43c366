"""Read and write checkpoint files on a local disk, in either format."""

import io
import mmap
import os
import pickle
import traceback
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from mmfoundation.checkpoint._tar_format import is_tar
from mmfoundation.checkpoint.mapped import read_mapped
from mmfoundation.checkpoint.pth_format import TRUST_VARIABLE, MapLocation, read_pth
from mmfoundation.checkpoint.records import UnsupportedLayoutError, is_zip
from mmfoundation.checkpoint.safe_pickle import ForbiddenContentError
from mmfoundation.checkpoint.safetensors_format import is_safetensors, read_safetensors, write_safetensors
from mmfoundation.parallel.nested import map_tensors
from mmfoundation.utils import StrPath, atomic_path, atomic_write

__all__ = ["DamagedCheckpointError", "check_version", "diagnosing", "read_file", "write_file"]

_FORMAT_KEY = "mmfoundation_format"
_FORMAT_VERSION = 1
_CHECKSUMS_VARIABLE = "MMFOUNDATION_CHECKSUMS"
_PICKLE_STARTS = pickle.PROTO, b"L119547037146038801333356"  # Before protocol 2: torch's magic number.

_HOW_TO_TRUST = f"If you trust the file, load it with weights_only=False or set {TRUST_VARIABLE}=1"


class DamagedCheckpointError(RuntimeError):
    """The file is cut short, corrupt, or no checkpoint at all."""


def read_file(path: StrPath, map_location: MapLocation = None) -> Any:
    """Read a checkpoint. Its content decides the format, whatever its name."""
    path = Path(path).expanduser()
    if isinstance(map_location, str | torch.device):
        torch.empty(0, device=map_location)  # a wrong device must not look like a damaged file
    elif map_location is None and not torch.cuda.is_available():
        map_location = "cpu"  # weights that were saved from a GPU have nowhere else to go

    with open(path, "rb") as file, diagnosing(path, file):
        if is_zip(file) and os.environ.get(_CHECKSUMS_VARIABLE) != "0":
            _verify_checksums(file)
        checkpoint = read_mapped(file, map_location)
        if checkpoint is None:
            checkpoint = (
                read_safetensors(path, map_location) if is_safetensors(file) else read_pth(file, map_location)
            )
    check_version(checkpoint, path)
    return checkpoint


@contextmanager
def diagnosing(path: Path, file: io.BufferedReader, advice: str = _HOW_TO_TRUST) -> Iterator[None]:
    """Turn what reading `file` raises into an error that names it, and says what is wrong with it."""
    try:
        if not (
            file.peek().startswith(_PICKLE_STARTS) or is_zip(file) or is_safetensors(file) or is_tar(file)
        ):
            raise ValueError("it begins as no checkpoint does")
        file.seek(0)
        yield
    except ForbiddenContentError as error:
        message = f"{path} was not loaded, because it could run code: {error}. {advice}"
        raise pickle.UnpicklingError(message) from None
    except UnsupportedLayoutError as error:
        raise UnsupportedLayoutError(f"{path} cannot be read lazily, because {error}") from None
    except (MemoryError, torch.OutOfMemoryError, ImportError):
        raise
    except Exception as error:  # a damaged pickle or zip archive can raise nearly anything
        if _arose_in(torch.serialization.default_restore_location, error):  # a device that this machine lacks
            raise
        if isinstance(error, RuntimeError) and not _can_allocate(size := path.stat().st_size):
            raise MemoryError(f"there is not enough memory for the {size:,} bytes of {path}") from error
        message = f"{path} ({path.stat().st_size:,} bytes) is incomplete, corrupt or not a checkpoint"
        raise DamagedCheckpointError(f"{message}: {error!r}") from error


def _arose_in(function: Any, error: Exception) -> bool:
    return any(frame.f_code is function.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def _verify_checksums(file: io.BufferedReader) -> None:
    """torch does not. A sum of zero comes from a file that was saved without them."""
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.CRC:
                with archive.open(entry) as data:
                    while data.read(2**20):  # It raises at the end of a damaged entry.
                        pass


def _can_allocate(size: int) -> bool:
    """torch reports a lack of memory on the CPU with the same class of error as a damaged file."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True


def check_version(checkpoint: Any, path: Path) -> None:
    """Refuse a checkpoint in a format that a later release introduced."""
    meta = checkpoint.get("meta") if isinstance(checkpoint, dict) else None
    if isinstance(meta, dict) and meta.get(_FORMAT_KEY, 0) > _FORMAT_VERSION:
        raise RuntimeError(
            f"{path} is in checkpoint format {meta[_FORMAT_KEY]}, but this release reads only up to "
            f"{_FORMAT_VERSION}; upgrade mmfoundation"
        )


def write_file(checkpoint: dict[str, Any], path: StrPath) -> None:
    """Atomically write a checkpoint that has a `meta`, in the format that the suffix asks for."""
    path = Path(path).expanduser()
    checkpoint = {**checkpoint, "meta": {**checkpoint["meta"], _FORMAT_KEY: _FORMAT_VERSION}}
    if path.suffix.lower() == ".safetensors":
        with atomic_path(path) as temporary:
            write_safetensors(checkpoint, temporary)
        return
    for part in checkpoint.keys() - {"state_dict"}:
        _warn_if_unreadable(part, checkpoint[part], path)
    with atomic_write(path, "wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # As it closes the archive, torch hides a failed write behind its own.
            if isinstance(cause := error.__context__, OSError):
                raise OSError(cause.errno, cause.strerror, str(path)) from None
            raise


def _warn_if_unreadable(part: str, content: Any, path: Path) -> None:
    """Say now, not on the day of resuming, that the file will be refused."""
    buffer = io.BytesIO()
    torch.save(map_tensors(lambda tensor: torch.empty(0), content), buffer)
    try:
        read_pth(buffer, "cpu")
    except ForbiddenContentError as error:
        warnings.warn(f"the {part} of {path} will need weights_only=False to load: {error}", stacklevel=4)
