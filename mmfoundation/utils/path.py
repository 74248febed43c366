"""Checks on local paths."""

import os
from typing import TypeAlias

__all__ = ["StrPath", "check_file_exist", "is_filepath", "mkdir_or_exist"]

StrPath: TypeAlias = str | os.PathLike[str]


def is_filepath(x: object) -> bool:
    """Whether `x` is a string or a path object."""
    return isinstance(x, str | os.PathLike)


def check_file_exist(filename: StrPath, msg_tmpl: str = 'file "{}" does not exist') -> None:
    """Raise FileNotFoundError, with the name put into `msg_tmpl`, unless `filename` is a file."""
    if not os.path.isfile(filename):
        raise FileNotFoundError(msg_tmpl.format(filename))


def mkdir_or_exist(dir_name: StrPath, mode: int = 0o777) -> None:
    """Make a folder and its parents if they are missing. `~` is expanded, and "" is the current folder."""
    os.makedirs(os.path.expanduser(dir_name) or os.curdir, mode, exist_ok=True)
