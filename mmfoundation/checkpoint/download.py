"""Keep checkpoints from the web in torch hub's cache."""

import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

import torch
from filelock import FileLock
from tqdm import tqdm

from mmfoundation.utils import atomic_write

__all__ = ["cached_path", "download"]

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20
_HASHED_NAME = re.compile(r"-[0-9a-f]{8,}\.")  # as in resnet50-0676ba61.pth


def cached_path(url: str) -> Path:
    """Where the file at `url` is, or would be, kept."""
    folder = Path(torch.hub.get_dir(), "checkpoints")
    name = re.sub(r'[\\/:*?"<>|\0]', "_", unquote(urlsplit(url).path.rpartition("/")[2]))
    # The bare name is where torch and mmcv keep their downloads, and where users put files by hand.
    if _HASHED_NAME.search(name) or (folder / name).is_file():
        return folder / name
    # Many URLs end in names such as model.safetensors.
    return folder / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}_{name}"


def download(url: str, path: Path) -> None:
    """Fetch `url` to `path`, whole or not at all. Of processes that ask at once, only one fetches."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        try:
            _fetch(url, path)
        except (OSError, HTTPException) as error:
            raise OSError(f"cannot download {url} to {path}: {error}") from error


def _fetch(url: str, path: Path) -> None:
    request = Request(url, headers={"User-Agent": "mmfoundation"})
    with urlopen(request, timeout=_TIMEOUT_SECONDS) as response, atomic_write(path, "wb") as file:
        expected = response.length
        with tqdm(desc=path.name, total=expected, unit="B", unit_scale=True, delay=1) as progress:
            while chunk := response.read(_CHUNK_BYTES):
                progress.update(file.write(chunk))
        # urllib takes a closed connection for the end of the file.
        if expected is not None and file.tell() != expected:
            raise OSError(f"the connection closed after {file.tell():,} of {expected:,} bytes")
