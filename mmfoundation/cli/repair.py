"""`mmfoundation repair`: print the repairs to a repo as a diff."""

import sys
from pathlib import Path

from mmfoundation.compat.repairs import repaired_files

__all__ = ["run"]


def run(folder: str) -> int:
    if not Path(folder).is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    files = list(repaired_files(Path(folder)))
    for file in files:
        sys.stdout.buffer.write(f"# {'; '.join(file.reasons)}\n".encode() + file.diff())
    sys.stdout.flush()
    print(f"Files to repair in {folder}: {len(files)}. Nothing was changed.", file=sys.stderr)
    return 0
