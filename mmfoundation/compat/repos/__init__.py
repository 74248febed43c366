"""All that we know about particular repos.

Each module here is named after a repo's package. Its `RECORDS` has one record, or two if the repo was
rewritten for mmengine. Modules whose names start with an underscore hold what several records share.
"""

import os
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from mmfoundation.compat.repos._history import releases_until
from mmfoundation.compat.repos._packages import ELSEWHERE, IN_PLACE_OF, LEFT_OUT, OPENCV, PROVIDERS
from mmfoundation.compat.repos._record import Own, Release, Repo

__all__ = [
    "ELSEWHERE",
    "IN_PLACE_OF",
    "LEFT_OUT",
    "OPENCV",
    "Own",
    "Release",
    "Repo",
    "packages",
    "provider_of",
    "records_named",
    "records_of",
    "release_at",
    "releases_until",
]


@cache
def packages() -> tuple[str, ...]:
    """The top-level packages that have a record."""
    names = os.listdir(Path(__file__).parent)
    return tuple(sorted(name[:-3] for name in names if name.endswith(".py") and not name.startswith("_")))


def records_of(package: str) -> list[Repo]:
    """The records of a package, the older first."""
    return import_module(f"{__name__}.{package}").RECORDS if package in packages() else []


def records_named(distribution: str) -> list[Repo]:
    """The same by the normalised name that pip knows it under."""
    return [
        repo for package in packages() for repo in records_of(package) if repo.distribution == distribution
    ]


def provider_of(package: str, generation: int | None) -> str | None:
    """The requirement that gives a repo of that generation the top-level `package`, if we know one."""
    records = [repo for repo in records_of(package) if repo.distribution]
    if not records:
        return PROVIDERS.get(package)
    repo = next((repo for repo in records if repo.generation == generation), records[-1])
    return f"{repo.distribution}{repo.versions}"


@cache
def release_at(folder: Path) -> Release | None:
    """The release of a known repo whose package is `folder`. Nothing is imported."""
    records = records_of(folder.name)
    if not records or not (folder / "__init__.py").is_file():
        return None
    files = [file for file in (folder / "version.py", folder / "__init__.py") if file.is_file()]
    text = b"\n".join(map(Path.read_bytes, files)).decode("latin-1")
    stated = re.search(r"""\b__version__\s*(?::\s*str\s*)?=\s*['"](\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?)""", text)
    version = stated[1] if stated else None
    likeliest = records[-1 if "mmengine" in text else 0]
    return Release(
        next((repo for repo in records if version and repo.covers(version)), likeliest), version, folder
    )
