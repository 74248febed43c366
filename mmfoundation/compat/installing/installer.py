"""Install repos, and go on until they import or nothing more can be done."""

import importlib
import importlib.metadata
import re
import tempfile
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mmfoundation.compat import repos
from mmfoundation.compat.checkout import NOT_CODE
from mmfoundation.compat.diagnosis import Failure, Trial, read_for_problems, trial_of_packages, trials_of
from mmfoundation.compat.installing.candidates import ALONE, Candidate, complete, named_by_user
from mmfoundation.compat.installing.libraries import Libraries, relaxed
from mmfoundation.compat.installing.listing import add_to_list
from mmfoundation.compat.installing.needs import Need
from mmfoundation.compat.installing.pip import PipError, installed_version, pip

__all__ = ["install"]


def install(requirements: Sequence[str], editable: Sequence[str] = (), dry_run: bool = False) -> list[str]:
    """Install repos from requirements, archives and folders. Returns what still keeps them from importing."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if not dry_run:
            _ensure_build_tools()
        named = [named_by_user(text, False, scratch) for text in requirements]
        named += [named_by_user(text, True, scratch) for text in editable]
        installation = _Installation(scratch, dry_run)
        installation.add(named, [])
        return [] if dry_run else installation.make_importable(named)


class _Installation:
    def __init__(self, scratch: Path, dry_run: bool) -> None:
        self._scratch, self._dry_run = scratch, dry_run
        self._libraries = Libraries(scratch)
        self._installed: list[Candidate] = []

    def add(self, named: list[Candidate], needs: list[Need]) -> None:
        """Nothing is changed until all has been found."""
        settled = [candidate._replace(needs=[]) for candidate in self._installed]
        further, libraries = complete([*settled, *named], needs, self._scratch)
        pins = self._libraries.plan(libraries)
        new = [*further, *named]
        names = [
            *(f"{each.name}=={each.version}" for each in new if each.pip_args),
            *(Path(pin).name for pin in pins),
        ]
        print("To install:", " ".join(names) or "nothing", flush=True)
        if self._dry_run:
            return
        from_index = [arg for each in new if not each.checkout for arg in each.pip_args]
        if pins:
            pip("install", "--no-deps", *pins)
        if from_index:
            pip("install", *ALONE, *from_index)
        importlib.invalidate_caches()
        if entries := {root: entry for candidate in new for root, entry in _place(candidate).items()}:
            print(
                f"Listed in {add_to_list(entries)}, so that it is repaired:", *entries, sep="\n  ", flush=True
            )
        self._installed += new

    def make_importable(self, named: list[Candidate]) -> list[str]:
        tried: set[str] = set()
        trials = list(self._trials(named))
        while True:
            failed = [(trial, each, failures) for trial, each in trials if (failures := _run(trial))]
            remedies = {
                need.name: need
                for _, candidate, failures in failed
                for failure in failures
                if (need := self._remedy(failure, candidate, tried))
            }
            if not remedies:
                return [
                    text
                    for trial, candidate, failures in failed
                    for text in _report(trial, candidate, failures)
                ]
            self.add([], list(remedies.values()))
            trials = [(trial, candidate) for trial, candidate, _ in failed]

    def _trials(self, named: list[Candidate]) -> Iterator[tuple[Trial, Candidate]]:
        # A pinned library may install and still not import, as when it was built for numpy 1.
        pinned = [folder.stem for name in self._libraries.capped for folder in _top_level(name)]
        for candidate in named:
            if candidate.checkout:
                for trial in trials_of(candidate.checkout):
                    yield trial._replace(extras=[*trial.extras, *pinned]), candidate
        if released := [candidate for candidate in named if not candidate.checkout]:
            trial = trial_of_packages(
                folder for candidate in released for folder in _top_level(candidate.name)
            )
            yield trial._replace(extras=pinned), max(released, key=lambda each: each.generation or 0)

    def _remedy(self, failure: Failure, candidate: Candidate, tried: set[str]) -> Need | None:
        """Something to install that has not been tried."""
        provider = failure.missing and repos.provider_of(failure.missing, candidate.generation)
        if provider and provider not in tried:
            tried.add(provider)
            print(f"Adding {provider}: {failure.place} imports it, and nothing asks for it.", flush=True)
            return Need(Requirement(provider), str(candidate), generation=candidate.generation)
        for name in map(canonicalize_name, () if provider else failure.passed_through):
            if pin := self._libraries.capped.pop(name, None):
                newer = relaxed(pin, f"it fails with {failure.error}")
                return newer._replace(requirement=Requirement(f"{name}>{installed_version(name)}"))
        return None


def _ensure_build_tools() -> None:
    """A setup.py is run with this environment's setuptools, which builds wheels by itself from 70.1."""
    needed = Need(Requirement("setuptools>=70.1"), "mmfoundation")
    if not needed.admits(installed_version("setuptools") or "0") and not installed_version("wheel"):
        try:
            pip("install", str(needed.requirement), silent=True)
        except PipError as error:  # Wheels, and checkouts used where they lie, do without.
            print(error, flush=True)


def _place(candidate: Candidate) -> dict[str, dict]:
    """Install a checkout. Returns the entries for the code that has no record, and so must be listed."""
    checkout, is_packaged = candidate.checkout, candidate.version is not None
    if checkout and is_packaged:
        try:
            pip("install", *ALONE, *candidate.pip_args)
        except PipError:
            print(f"{checkout.folder} does not build, so it will be used where it lies.", flush=True)
            is_packaged = False
    folders = _top_level(candidate.name) if is_packaged else []
    unknown = [each for each in folders if not repos.release_at(each) and (checkout or _uses_mmcv(each))]
    entries: dict[str, dict] = {
        str(folder.resolve()): {"paths": [], "importable": False} for folder in unknown
    }
    if checkout:
        # Its scripts run its own code, as after `pip install -e`, unless only the installed copy is compiled.
        files = importlib.metadata.files(candidate.name) or () if is_packaged else ()
        is_compiled = any(file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)
        entries |= checkout.entries(importable=not is_packaged, comes_first=not is_compiled)
    return entries


def _top_level(distribution: str) -> list[Path]:
    """The packages and modules that a distribution has put into site-packages."""
    found = next(iter(importlib.metadata.distributions(name=distribution)), None)
    names = {file.parts[0] for file in (found and found.files) or () if file.suffix == ".py"}
    names = {name for name in names - NOT_CODE if re.fullmatch(r"[A-Za-z]\w*(\.py)?", name)}
    return [Path(str(found.locate_file(name))) for name in sorted(names)] if found else []


def _uses_mmcv(package: Path) -> bool:
    toolboxes = "|".join(name for name in ("mmcv", *repos.packages()) if name.startswith("mm"))
    imports = re.compile(rf"^\s*(import|from)\s+({toolboxes})\b".encode(), re.MULTILINE)
    files = [package] if package.is_file() else package.rglob("*.py")
    return any(imports.search(file.read_bytes()) for file in files)


def _run(trial: Trial) -> list[Failure]:
    print(f"Trying to import {trial.name}", flush=True)
    return trial.run()


def _report(trial: Trial, candidate: Candidate, failures: list[Failure]) -> list[str]:
    """The failures that count, and all else that the source shows to be missing."""
    counted = {failure.error: failure for failure in reversed(failures) if failure.target not in trial.extras}
    for failure in failures:
        if failure.missing and failure.error not in counted:
            print(f"Note: {failure.describe(candidate.generation)}", flush=True)
    findings = read_for_problems(candidate.checkout) if counted and candidate.checkout else []
    said = {failure.missing for failure in counted.values()}
    return [
        *(failure.describe(candidate.generation) for failure in counted.values()),
        *(finding.text for finding in findings if finding.blocks and finding.name not in said),
    ]
