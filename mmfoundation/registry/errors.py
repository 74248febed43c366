"""Context for errors raised by a constructor."""

import reprlib
import sys
from collections.abc import Mapping
from typing import Any

__all__ = ["note_config"]

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 120


def note_config(error: Exception, name: str, arguments: Mapping[str, Any]) -> None:
    """Add to `error`, in place, the config that was being built. Long values are cut short."""
    items = ", ".join(f"{key}={_BRIEF.repr(value)}" for key, value in {"type": name, **arguments}.items())
    note = f"while building dict({items})"
    vars(error).setdefault("__notes__", []).append(note)  # What add_note does, which Python 3.10 lacks.
    if sys.version_info < (3, 11) and len(error.args) == 1 and str(error) == error.args[0]:
        # Its tracebacks do not show notes, so extend a plain message. Other arguments may be data.
        error.args = (f"{error}\n{note}",)
