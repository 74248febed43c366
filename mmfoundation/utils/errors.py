"""Adding context to an error without changing its type."""

import sys

__all__ = ["add_note"]


def add_note(error: BaseException, note: str) -> None:
    """`error.add_note(note)`, which also works on Python 3.10."""
    vars(error).setdefault("__notes__", []).append(note)
    if sys.version_info < (3, 11) and len(error.args) == 1 and str(error) == error.args[0]:
        # Its tracebacks do not show notes, so extend a plain message. Other arguments may be data.
        error.args = (f"{error}\n{note}",)
