"""Add to this environment's list of checkouts, which `_mmfoundation_startup.checkouts` reads."""

import json
import os
import site
import sysconfig
from pathlib import Path

from _mmfoundation_startup import checkouts
from mmfoundation.utils import atomic_write

__all__ = ["add_to_list"]


def add_to_list(entries: dict[str, dict]) -> Path:
    """Returns the list's file. Folders that no longer exist leave the list."""
    folder = sysconfig.get_path("purelib")
    # pip also turns to the user's own folder when it cannot write to the environment.
    file = Path(folder if os.access(folder, os.W_OK) else site.getusersitepackages(), checkouts.FILE_NAME)
    old = checkouts.read(str(file)) if file.exists() else {}
    kept = {root: entry for root, entry in old.items() if os.path.exists(root)}
    with atomic_write(file, "w") as stream:
        json.dump({"version": checkouts.VERSION, "checkouts": kept | entries}, stream, indent=2)
    return file
