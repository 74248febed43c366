"""Checking, listing and linking local paths."""

import os
from collections.abc import Iterator
from typing import TypeAlias

__all__ = ["StrPath", "check_file_exist", "is_filepath", "mkdir_or_exist", "scandir", "symlink", "walk"]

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


def symlink(src: StrPath, dst: StrPath, overwrite: bool = True, *, target_is_directory: bool = False) -> None:
    """Make `dst` a link to `src`. Overwriting is atomic, and a failure leaves the old `dst` in place."""
    if not (overwrite and os.path.lexists(dst)):
        os.symlink(src, dst, target_is_directory)
        return
    temporary = os.path.join(os.path.dirname(dst), f".tmp-{os.urandom(8).hex()}")
    os.symlink(src, temporary, target_is_directory)
    try:
        os.replace(temporary, dst)
    except OSError:
        os.remove(temporary)
        raise


def scandir(
    dir_path: StrPath,
    suffix: str | tuple[str, ...] | None = None,
    recursive: bool = False,
    case_sensitive: bool = True,
) -> Iterator[str]:
    """Yield the files in a folder that end with `suffix`, sorted and relative to it, except hidden ones.

    Symlinks are followed, except those that lead in a circle.
    """
    if not isinstance(suffix, str | tuple | None):
        raise TypeError(f"suffix must be a str or a tuple of them, got {suffix!r}")
    fold = str if case_sensitive else str.lower
    endings = tuple(map(fold, suffix if isinstance(suffix, tuple) else [suffix or ""]))
    return (name for name, is_dir in walk(dir_path, recursive) if not is_dir and fold(name).endswith(endings))


def walk(folder: StrPath, recursive: bool) -> Iterator[tuple[str, bool]]:
    """Yield (relative path, is a folder) for the folders and visible files in `folder`, sorted by name."""

    def visit(path: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
        if (real := os.path.realpath(path)) in ancestors:  # A symlink may lead back up.
            return
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.is_dir():
                yield prefix + entry.name, True
                if recursive:
                    yield from visit(entry.path, prefix + entry.name + os.sep, (*ancestors, real))
            elif entry.is_file() and not entry.name.startswith("."):
                yield prefix + entry.name, False

    return visit(os.fspath(folder) or os.curdir, "", ())
