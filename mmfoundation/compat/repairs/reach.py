"""Which files are a repo's code, and which repairs each of them gets."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmfoundation.compat import repos
from mmfoundation.compat.repairs.repair import Repair

__all__ = ["Owner", "is_toolbox_script", "owners_of", "repairs_for"]

_SCRIPTS, _PLUGINS = "tools", "projects"


class Owner(NamedTuple):
    """A known repo that a file belongs to, and the file's path in the terms of that repo's record."""

    release: repos.Release
    path: str


def owners_of(file: Path) -> list[Owner]:
    """A file in a known package belongs to it. One in `tools/` belongs to those beside that folder."""
    return [
        Owner(release, file.relative_to(base).as_posix().removeprefix(".mim/"))
        for release, base in _releases_around(file.parent)
    ]


def is_toolbox_script(file: Path, text: str) -> bool:
    """Whether a script that has no owner lies in a `tools/` folder, and imports mmcv or a known repo."""
    imported = set(re.findall(r"^[ \t]*(?:import|from)[ \t]+(\w+)", text, re.MULTILINE))
    imported.update(re.findall(r"^[ \t]*import[ \t][\w., ]*\b(mmcv)\b", text, re.MULTILINE))
    return _SCRIPTS in file.parts and not imported.isdisjoint({"mmcv", *repos.packages()})


def repairs_for(file: Path, with_shortcuts: bool = False) -> list[Repair]:
    """A repo's own repairs come first, since they were written against its source as it stands."""
    from mmfoundation.compat.repairs.general import GENERAL  # An import from the cache does without.

    own = []
    for release, path in owners_of(file):
        own += release.repairs_of(path) + (release.shortcuts_of(path) if with_shortcuts else [])
    return [*(entry.repair for entry in own), *GENERAL]


@cache
def _releases_around(folder: Path) -> list[tuple[repos.Release, Path]]:
    outermost_first = [*reversed(folder.parents), folder]
    for outer in outermost_first:
        if release := _release_at(outer):
            return [(release, outer)]
    for outer in reversed(outermost_first):
        if outer.name == _SCRIPTS:
            return [(release, outer.parent) for release in _releases_in(outer.parent)]
    return []


def _release_at(folder: Path) -> repos.Release | None:
    # Another package may have a subpackage of the name, as mmdeploy has `codebase/mmdet`.
    is_nested = (folder.parent / "__init__.py").exists() and not (folder / "version.py").exists()
    is_nested = is_nested and folder.parent.name != _PLUGINS
    return None if folder.name not in repos.packages() or is_nested else repos.release_at(folder)


def _releases_in(root: Path) -> Iterator[repos.Release]:
    return filter(None, (_release_at(root / package) for package in repos.packages()))
