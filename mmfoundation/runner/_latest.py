"""The name under which a folder's newest checkpoint can always be found."""

import shutil
from pathlib import Path

from mmfoundation.utils import StrPath, atomic_path, symlink

__all__ = ["mark_latest"]


def mark_latest(folder: StrPath, filename: str) -> None:
    """Make `latest.pth` a link to `filename`, or on a drive without links a copy of it."""
    latest = Path(folder, "latest.pth").expanduser()
    if latest.name == filename:
        return
    try:
        symlink(filename, latest)
    except OSError:
        if latest.is_symlink():  # the copy would go through it, over an older checkpoint
            latest.unlink()
        with atomic_path(latest) as copy:
            shutil.copyfile(latest.parent / filename, copy)
