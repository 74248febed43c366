"""Writing a file so that readers see the old content or the new, never a part."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from mmfoundation.utils.path import StrPath

__all__ = ["atomic_path", "atomic_write"]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block ends without an error.

    The temporary file has the same suffix, for writers that choose a format by it. Missing folders are
    made, an existing file keeps its permissions, and a symlink is written through. A device or a pipe
    cannot be replaced, so it is yielded itself.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not path.is_file():
        yield path
        return
    if path.exists() and not os.access(path, os.W_OK):  # A rename would ignore the write protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".tmp-{os.urandom(8).hex()}{path.suffix}")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        temporary.touch(exist_ok=False)  # Unlike mkstemp, this follows the umask.
    except OSError as error:
        error.filename = str(path)
        raise
    try:
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        yield temporary
        _sync(temporary, os.O_RDWR)
        with suppress(OSError):  # FAT and some network drives have no permissions.
            temporary.chmod(mode)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # Not every system can sync a folder.
        _sync(target.parent, os.O_RDONLY)


@contextmanager
def atomic_write(path: StrPath, mode: str = "wb", encoding: str | None = None) -> Iterator[IO[Any]]:
    """Like `open(path, mode)`, with the guarantees of `atomic_path`. Text is UTF-8 by default."""
    if "w" not in mode:
        raise ValueError(f"an atomic write replaces the whole file: mode must be 'w' or 'wb', got {mode!r}")
    if "b" not in mode:
        encoding = encoding or "utf-8"
    with atomic_path(path) as temporary, open(temporary, mode, encoding=encoding) as file:
        yield file


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
