"""Choose the versions of what the repos need besides each other. pip resolves; old pins give way first."""

import contextlib
import importlib.metadata
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from mmfoundation.compat import repos
from mmfoundation.compat.installing.needs import Need, declared_needs
from mmfoundation.compat.installing.pip import PipError, installed_version, pip, would_install

__all__ = ["Libraries", "relaxed"]

_Entry = dict[str, Any]  # of pip's report

#: These are built for each other and for the machine's CUDA, so they are not even upgraded.
_FIXED = "torch", "torchvision"
_UNOBTAINABLE = "it cannot be fetched or does not build"


def relaxed(need: Need, why: str) -> Need:
    """The need without its versions, after saying so."""
    print(f"Relaxing {need.requirement}, which {need.by} asks for: {why}.", flush=True)
    return _uncapped(need)


def _leave_out(need: Need, why: str) -> None:
    print(f"Leaving out {need.name}, which {need.by} asks for: {why}.", flush=True)


class Libraries:
    """Plans what to install. Wheels that it builds on the way go into `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._built: dict[str, Path] = {}  # by requirement
        #: By name, the needs whose upper bound has been honoured.
        self.capped: dict[str, Need] = {}

    def plan(self, needs: Iterable[Need]) -> list[str]:
        """For `pip install --no-deps`: all that `needs` take at any depth, less what must stay out."""
        wanted = asked = self._vetted(needs)
        alone: dict[str, _Entry] = {}
        settled = _installed_alone()
        while True:
            try:
                entries = self._resolve(
                    [need for need in wanted if not (need.name in settled and _is_met(need))]
                )
            except PipError:
                if not any(map(_is_capped, wanted)):
                    raise
                wanted = [relaxed(need, "the pins conflict") if _is_capped(need) else need for need in wanted]
                continue
            # pip cannot be told to ignore one requirement of a library. So such a library, and any that
            # leads to it, is installed alone, and its requirements are vetted like a repo's.
            culprits = [entry for entry in entries if _name(entry) not in alone]
            culprits = [entry for entry in culprits if _is_culprit(entry, {*alone, *settled})]
            if not culprits:
                break
            alone |= {_name(entry): entry for entry in culprits}
            theirs = [need for entry in culprits for need in _needs_of(entry) if need.name not in alone]
            wanted = [need for need in wanted + self._vetted(theirs) if need.name not in alone]
        self.capped |= {need.name: need for need in wanted if _is_capped(need)}
        chosen = {_name(entry): entry for entry in entries if _name(entry) not in repos.LEFT_OUT} | alone
        built = {
            need.name: wheel
            for need in [*wanted, *(need for need in asked if need.name in alone)]
            if (wheel := self._built.get(str(need.requirement)))
        }
        return [
            str(built.get(name) or f"{name}=={entry['metadata']['version']}")
            for name, entry in chosen.items()
        ]

    def _resolve(self, needs: list[Need]) -> list[_Entry]:
        # A wheel's path takes the place of the requirement that it was built for.
        texts = {str(need.requirement): _extras(need) for need in needs}
        asked = [
            f"{self._built[text]}{extras}" if text in self._built else text for text, extras in texts.items()
        ]
        return would_install("--prefer-binary", *asked) if asked else []

    def _vetted(self, needs: Iterable[Need]) -> list[Need]:
        distinct = {str(need.requirement): need for need in needs}.values()
        allowed = [allowed for need in distinct if (allowed := _allowed(need))]
        if absent := sorted({need.name for need in allowed if not _is_met(need)}):
            print("Looking for", ", ".join(absent), flush=True)
        with ThreadPoolExecutor(4) as pool:
            return [need for need in pool.map(self._obtainable, allowed) if need]

    def _obtainable(self, need: Need) -> Need | None:
        """The need, without its pin if that no longer installs, or None if nothing of that name does."""
        if _is_met(need) or self._wheel(need, may_build=False):
            return need
        newest = self._wheel(_uncapped(need), may_build=False) if _is_capped(need) else None
        # Old compiled code takes minutes to fail, or builds against a numpy that is gone.
        if newest and not newest.name.endswith("-any.whl"):
            return relaxed(need, "it has no wheel for this Python")
        if built := self._wheel(need, may_build=True):
            self._built[str(need.requirement)] = built
            return need
        if _is_capped(need):
            return self._obtainable(relaxed(need, _UNOBTAINABLE))
        _leave_out(need, _UNOBTAINABLE)
        return None

    def _wheel(self, need: Need, may_build: bool) -> Path | None:
        if need.requirement.url and not may_build:
            return None
        folder = Path(mkdtemp(dir=self._scratch))
        command = ["wheel", "--wheel-dir"] if may_build else ["download", "--only-binary=:all:", "--dest"]
        # Many a setup.py imports torch or numpy without saying so, and only finds them without isolation.
        for isolation in [[], ["--no-build-isolation"]][: 1 + may_build]:
            try:
                pip(*command, folder, "--no-deps", *isolation, str(need.requirement), silent=True)
            except PipError:
                continue
            return next(folder.glob("*.whl"))
        return None


def _allowed(need: Need) -> Need | None:
    """The need, changed or dropped if it would harm this environment."""
    if why := repos.LEFT_OUT.get(need.name):
        _leave_out(need, why)
        return None
    if (other := repos.IN_PLACE_OF.get(need.name)) and not installed_version(need.name):
        print(
            f"Taking {other} for {need.name}, which {need.by} asks for and which no longer installs.",
            flush=True,
        )
        return need._replace(requirement=Requirement(other))
    if _changes_foundation(need):
        return relaxed(need, f"{need.name} stays at {installed_version(need.name)}")
    return need


def _changes_foundation(need: Need) -> bool:
    """Whether it would downgrade something that mmfoundation stands on, such as numpy."""
    version = installed_version(need.name) if need.name in _foundation() else None
    if version is None or need.admits(version):
        return False
    is_too_new = any(
        not spec.contains(version, prereleases=True)
        and Version(spec.version.removesuffix(".*")) <= Version(version)
        for spec in need.requirement.specifier
    )
    return is_too_new or need.name in _FIXED


@cache
def _foundation() -> set[str]:
    names = ["mmfoundation", "numpy", "setuptools", "pip", *_FIXED]
    for name in names:  # which grows
        for found in importlib.metadata.distributions(name=name):
            names += {need.name for need in declared_needs(found.requires or (), (), name)} - set(names)
    return set(names)


def _installed_alone() -> set[str]:
    """The installed libraries for which pip would downgrade the foundation, and those that lead to one."""
    needs: dict[str, list[Need]] = {}
    for found in importlib.metadata.distributions():
        name: str = canonicalize_name(found.metadata["Name"] or "")
        with contextlib.suppress(InvalidRequirement):  # Old releases wrote some that no longer parse.
            needs.setdefault(
                name, [each for each in declared_needs(found.requires or (), (), name) if not each.advised]
            )
    names = [name for name in needs if any(map(_changes_foundation, needs[name]))]
    for name in names:  # which grows
        names += {other for other in needs if any(need.name == name for need in needs[other])} - set(names)
    return set(names)


def _is_culprit(entry: _Entry, alone: set[str]) -> bool:
    if _name(entry) in repos.LEFT_OUT:
        return False
    return any(
        _changes_foundation(need) or need.name in alone or need.name.startswith("mmcv")
        for need in _needs_of(entry)
    )


def _needs_of(entry: _Entry) -> Iterator[Need]:
    declared = declared_needs(
        entry["metadata"].get("requires_dist", ()), entry.get("requested_extras", ()), _name(entry)
    )
    return (need for need in declared if not need.advised)


def _name(entry: _Entry) -> str:
    return canonicalize_name(entry["metadata"]["name"])


def _is_met(need: Need) -> bool:
    version = installed_version(need.name)
    return version is not None and need.admits(version)


def _is_capped(need: Need) -> bool:
    return any(spec.operator not in (">", ">=", "!=") for spec in need.requirement.specifier)


def _extras(need: Need) -> str:
    return f"[{','.join(sorted(need.requirement.extras))}]" if need.requirement.extras else ""


def _uncapped(need: Need) -> Need:
    return need._replace(requirement=Requirement(need.requirement.name + _extras(need)))
