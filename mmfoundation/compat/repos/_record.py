"""The form of a repo's record."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from mmfoundation.compat.repairs.repair import Repair

__all__ = ["Own", "Release", "Repo"]


class Own(NamedTuple):
    """A repair that is one repo's own.

    Attributes:
        files: Where it looks: a pattern for paths below the package, or for a script from `tools/` on.
        repair: From `rewrite`, `wrap` or `within`.
        matches: At how many places it must at least match. `mmfoundation doctor` reports fewer.
        versions: The releases that have the fault, if not all those of the record.
    """

    files: str
    repair: Repair
    matches: int = 1
    versions: str = ""


class Repo(NamedTuple):
    """The releases of a repo that were written for one generation of mmcv, and their forks.

    Attributes:
        distribution: Its name on PyPI. None if it is only ever a part of a checkout.
        versions: The releases, as a specifier such as "<3".
        generation: 1 for mmcv 1, and 2 for mmcv 2 with mmengine. None if it does not depend on mmcv.
        needs: Requirements that it does not declare. They take the place of declared ones of the same name.
        unneeded: Packages that it declares or imports but trains without. They are not installed for it.
        repairs: Its own.
        fragments: Patterns for the files below `configs/` that are no whole configs, besides `_base_`.
        shortcuts: Changes that are made like repairs, but for speed, and only under `MMFOUNDATION_FAST=1`.
    """

    distribution: str | None
    versions: str
    generation: int | None
    needs: tuple[str, ...] = ()
    unneeded: tuple[str, ...] = ()
    repairs: tuple[Own, ...] = ()
    fragments: tuple[str, ...] = ()
    shortcuts: tuple[Own, ...] = ()

    def covers(self, version: str) -> bool:
        return _is_among(version, self.versions)


class Release(NamedTuple):
    """A repo's package on disk. `version` is None if it states none."""

    repo: Repo
    version: str | None
    folder: Path

    def __str__(self) -> str:
        return f"{self.folder.name} {self.version or ''}".strip()

    @property
    def is_known(self) -> bool:
        """False for a version that no record covers. It gets the general repairs only."""
        return self.version is None or self.repo.covers(self.version)

    def is_among(self, versions: str) -> bool:
        """Whether it fits a specifier. One that states no version fits all."""
        return self.version is None or _is_among(self.version, versions)

    @property
    def repairs(self) -> list[Own]:
        return [own for own in self.repo.repairs if self._has_fault(own)]

    def repairs_of(self, path: str) -> list[Own]:
        return [own for own in self.repo.repairs if fnmatchcase(path, own.files) and self._has_fault(own)]

    def shortcuts_of(self, path: str) -> list[Own]:
        return [own for own in self.repo.shortcuts if fnmatchcase(path, own.files)]

    def _has_fault(self, own: Own) -> bool:
        return self.is_known and self.is_among(own.versions)


def _is_among(version: str, versions: str) -> bool:
    return not versions or SpecifierSet(versions).contains(version, prereleases=True)
