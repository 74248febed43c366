"""Keep repaired code between runs, as Python keeps .pyc files, since parsing a whole toolbox takes seconds.

It goes into the user's cache folder and not beside the source, so a repo's own folders stay as they are. The
folder can be deleted at any time. Where it cannot be written, every import does the work again.
"""

import contextlib
import hashlib
import marshal
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType

__all__ = ["cached"]


def cached(key: object, inputs: list[str], make: Callable[[], CodeType | None]) -> CodeType | None:
    """What `make` gives. There is one entry a key, which holds until the inputs or the repairs change."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    file = os.path.join(home, "mmfoundation", "repairs", _digest(key, sys.prefix).hex())
    stamp = _digest(inputs, _state_of_repairs(), MAGIC_NUMBER, sys.flags.optimize)
    files = SourceFileLoader("", file)  # It writes atomically, and gives up quietly.
    with contextlib.suppress(OSError, EOFError, ValueError):
        if (stored := files.get_data(file)).startswith(stamp):
            return marshal.loads(stored[len(stamp) :])
    code = make()
    if os.path.isabs(file):  # It is not for a user who has no home.
        files.set_data(file, stamp + marshal.dumps(code))
    return code


def _digest(*values: object) -> bytes:
    return hashlib.blake2b(ascii(values).encode(), digest_size=20).digest()


@cache
def _state_of_repairs() -> bytes:
    compat = Path(__file__).parents[1]
    files = sorted(file for part in ("repairs", "repos") for file in (compat / part).rglob("*.py"))
    return _digest([file.read_bytes() for file in files])
