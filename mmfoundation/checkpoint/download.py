"""Keep checkpoints from the web in torch hub's cache."""

import hashlib
import re
import warnings
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import torch
from filelock import FileLock

from mmfoundation.checkpoint.files import DamagedCheckpointError, read_file
from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.fileio._http import chunks_of
from mmfoundation.utils import StrPath, atomic_path

__all__ = ["cached_path", "download", "read_url"]

_TIMEOUT_SECONDS = 60
_HASHED_NAME = re.compile(r"-[0-9a-f]{8,}\.")  # as in resnet50-0676ba61.pth
# mmpose puts a date after the hash. A date alone is no hash.
_HASH = re.compile(r"-(?!20\d\d[01]\d[0-3]\d)([0-9a-f]{8,})(?:_\d{8})?\.")


def read_url(
    url: str, map_location: MapLocation, path: Path, *, check_hash: bool = False, progress: bool = True
) -> Any:
    """Read the checkpoint at `path`, after downloading it if it is not there."""
    if path.exists():
        return read_file(path, map_location)
    download(url, path, check_hash=check_hash, progress=progress)
    try:
        return read_file(path, map_location)
    except DamagedCheckpointError as error:
        path.unlink(missing_ok=True)  # a login page, say, must not stay in the cache
        raise DamagedCheckpointError(f"{url} did not give a checkpoint: {error}") from error


def cached_path(url: str, folder: StrPath | None = None) -> Path:
    """Where the file at `url` is, or would be, kept."""
    folder = Path(torch.hub.get_dir(), "checkpoints") if folder is None else Path(folder)
    name = _file_name(url)
    # The bare name is where torch and mmcv keep their downloads, and where users put files by hand.
    if _HASHED_NAME.search(name) or (folder / name).is_file():
        return folder / name
    # Many URLs end in names such as model.safetensors.
    return folder / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}_{name}"


def download(url: str, path: Path, *, check_hash: bool = False, progress: bool = True) -> None:
    """Fetch `url` to `path`, whole or not at all. Of processes that ask at once, only one fetches.

    A file whose SHA-256 does not start with the hash in its name is refused if `check_hash`. Otherwise
    the name may be what is wrong, so the file is kept, with a warning, if it comes the same a second time.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        try:
            with atomic_path(path) as temporary:
                _fetch_checked(url, temporary, check_hash, progress)
        except (OSError, HTTPException) as error:
            raise OSError(f"cannot download {url} to {path}: {error}") from error


def _fetch_checked(url: str, path: Path, check_hash: bool, progress: bool) -> None:
    promised = match[1] if (match := _HASH.search(_file_name(url))) else ""
    digests = []
    for _ in range(2):
        digests.append(_fetch(url, path, progress))
        if digests[-1].startswith(promised):
            return
    problem = f"its SHA-256 starts with {digests[-1][: len(promised)]}, but its name says {promised}"
    if check_hash or digests[0] != digests[1]:
        raise OSError(f"{problem}. To use the file all the same, put it there yourself")
    warnings.warn(f"{url} came the same twice and is kept, though {problem}", stacklevel=2)


def _fetch(url: str, path: Path, progress: bool) -> str:
    """Write the file, and return its SHA-256."""
    digest = hashlib.sha256()
    with open(path, "wb") as file:
        for chunk in chunks_of(url, _TIMEOUT_SECONDS, progress):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def _file_name(url: str) -> str:
    return re.sub(r'[\\/:*?"<>|\0]', "_", unquote(urlsplit(url).path.rpartition("/")[2]))
