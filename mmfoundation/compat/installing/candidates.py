"""The repos of an installation. pip must install them without their requirements, so we follow those."""

import importlib.metadata
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from mmfoundation.compat import repos
from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.installing.libraries import relaxed
from mmfoundation.compat.installing.needs import Need, declared_needs, listed_needs, toolbox_needs
from mmfoundation.compat.installing.pip import PipError, would_install
from mmfoundation.compat.installing.unbuildable import (
    buildable_checkout,
    buildable_release,
    portable_xtcocotools,
)
from mmfoundation.compat.stand_ins import mmdet3d_ops

__all__ = ["ALONE", "Candidate", "complete", "is_repo", "named_by_user"]

#: The repos' setup.py files import torch. An old pip would run `setup.py develop`, which isolates them again.
ALONE = ["--no-deps", "--no-build-isolation", "--use-pep517"]


class Candidate(NamedTuple):
    """A repo to install.

    Attributes:
        pip_args: What names it to pip. Empty if it is installed, or is a checkout that pip cannot take.
        version: None for such a checkout.
    """

    name: str
    version: str | None
    needs: list[Need]
    pip_args: list[str]
    generation: int | None
    checkout: Checkout | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version or ''}".strip()


def is_repo(name: str) -> bool:
    return name == "xtcocotools" or (name.startswith("mm") and name not in repos.LEFT_OUT | repos.IN_PLACE_OF)


def named_by_user(text: str, editable: bool, scratch: Path) -> Candidate:
    """For a requirement, a URL, an archive or a folder."""
    path = Path(text).expanduser()
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    # A bare name is that of a folder here, unless it is a known repo's or the folder is a package.
    is_release = requirement and (
        repos.records_named(canonicalize_name(text)) or (path / "__init__.py").exists()
    )
    if path.is_dir() and (editable or not is_release):
        checkout = Checkout(path)
        if checkout.files or _is_packaged(path):
            return _from_checkout(checkout, editable, scratch)
    if not editable and ("://" in text or path.is_file()):
        return _without_compiling(_from_pip([text], requirement.extras if requirement else ()), scratch)
    if editable or not requirement:
        raise ValueError(f"{text!r} is neither a requirement nor a folder of Python code")
    return _from_requirement(requirement, scratch)


def complete(
    chosen: Sequence[Candidate], more: Iterable[Need], scratch: Path
) -> tuple[list[Candidate], list[Need]]:
    """The further repos that `chosen` and `more` lead to, and what all of them need besides repos."""
    more = list(more)
    fixed = {candidate.name: candidate.version for candidate in chosen}
    for release in (
        each for candidate in chosen if candidate.checkout for each in candidate.checkout.releases
    ):
        fixed.setdefault(release.repo.distribution or "", None)
    added: dict[str, Candidate] = {}
    chosen_for: dict[str, list[Need]] = {}
    while True:
        needs = more + [need for candidate in (*chosen, *added.values()) for need in candidate.needs]
        # Each need has one say. A later one may undo a choice, as when two repos want different mmdets.
        unheard = (need for need in needs if need not in chosen_for.get(need.name, ()))
        if not (
            need := next((each for each in unheard if is_repo(each.name) and each.name not in fixed), None)
        ):
            break
        chosen_for[need.name] = [each for each in needs if each.name == need.name]
        if not (
            need.name in added
            and all(each.admits(added[need.name].version or "") for each in chosen_for[need.name])
        ):
            added[need.name] = _choose(chosen_for[need.name], scratch)
    for need in needs:
        if (version := fixed.get(need.name)) and not need.admits(version):
            if not need.advised:
                raise ValueError(f"{need.by} needs {need.requirement}, not {need.name} {version}")
            print(
                f"Keeping {need.name} {version}, although {need.by} advises {need.requirement}.", flush=True
            )
    return list(added.values()), [need for need in needs if not is_repo(need.name) and need.name not in fixed]


def _choose(needs: list[Need], scratch: Path) -> Candidate:
    """A release that meets all the needs. Failing that, a URL gives way, and then mere advice."""
    while True:
        try:
            return _from_requirement(_merged(needs), scratch)
        except PipError:
            weakest = [need for need in needs if need.requirement.url]
            weakest = weakest or [need for need in needs if need.advised and need.requirement.specifier]
            if not weakest:
                raise
        needs = [relaxed(need, "it cannot be had") if need in weakest else need for need in needs]


def _merged(needs: list[Need]) -> Requirement:
    if from_url := [need.requirement for need in needs if need.requirement.url]:
        return from_url[0]
    merged = Requirement(needs[0].name)
    for need in needs:
        merged.specifier &= need.requirement.specifier & _of_generation(need)
    return merged


def _of_generation(need: Need) -> SpecifierSet:
    """mmpose 0.29 asks for `mmdet>=2.14`, since mmdet 3 was yet to come."""
    records = (repo for repo in repos.records_named(need.name) if repo.generation == need.generation)
    return SpecifierSet(next((repo.versions for repo in records), ""))


def _from_requirement(requirement: Requirement, scratch: Path) -> Candidate:
    name = canonicalize_name(requirement.name)
    if name in repos.LEFT_OUT:
        raise ValueError(f"{name} is not to be installed: {repos.LEFT_OUT[name]}")
    if name == "xtcocotools" and not _imports("xtcocotools.mask"):
        return _from_pip([str(portable_xtcocotools(scratch))])
    return _without_compiling(_from_pip([str(requirement)], requirement.extras, name), scratch)


def _without_compiling(candidate: Candidate, scratch: Path) -> Candidate:
    is_fetched = candidate.name == "mmdet3d" and candidate.pip_args
    if not (is_fetched and SpecifierSet(mmdet3d_ops.RELEASES).contains(candidate.version or "", True)):
        return candidate
    print(f"Leaving out the extensions of {candidate}: mmfoundation has stand-ins for them.", flush=True)
    return candidate._replace(pip_args=[str(buildable_release(candidate.pip_args[-1], scratch))])


def _from_pip(
    args: list[str], extras: Collection[str] = (), name: str = "", checkout: Checkout | None = None
) -> Candidate:
    """What `pip install ARGS` would take. If that is nothing, `name` is installed already."""
    print(f"Reading the requirements of {checkout.folder if checkout else args[-1]}", flush=True)
    if entries := would_install(*ALONE, *args):
        metadata = entries[0]["metadata"]
    else:
        metadata, args = importlib.metadata.metadata(name).json, []
    name, version = canonicalize_name(metadata["name"]), metadata["version"]
    needs = list(declared_needs(metadata.get("requires_dist", ()), extras, f"{name} {version}"))
    return _with_all_needs(Candidate(name, version, needs, args, None, checkout))


def _from_checkout(checkout: Checkout, editable: bool, scratch: Path) -> Candidate:
    folder = checkout.folder
    if _is_packaged(folder):
        # An editable install goes on using its folder. This is where pip keeps such folders too.
        source = str(buildable_checkout(folder, Path(sys.prefix, "src") if editable else scratch))
        try:
            return _from_pip(["--editable"] * editable + [source], checkout=checkout)
        except PipError as error:
            print(f"{error}\nSo {folder} will be used where it lies.", flush=True)
    return _with_all_needs(Candidate(folder.name, None, [], [], None, checkout))


def _is_packaged(folder: Path) -> bool:
    """Many a pyproject.toml only has a formatter's settings."""
    project = (folder / "pyproject.toml").read_bytes() if (folder / "pyproject.toml").is_file() else b""
    return (folder / "setup.py").is_file() or bool(re.search(rb"\[(project|build-system)\]", project))


def _with_all_needs(candidate: Candidate) -> Candidate:
    """Add what its folder and its record tell us."""
    needs, by = candidate.needs, str(candidate)
    records = [
        repo
        for repo in repos.records_named(candidate.name)
        if candidate.version and repo.covers(candidate.version)
    ]
    generation = next((repo.generation for repo in records), None)
    if checkout := candidate.checkout:
        records, generation = [release.repo for release in checkout.releases], checkout.generation
        # A setup.py speaks for the top folder only, and may leave even that to a requirements.txt.
        folders = [folder for folder in checkout.projects if folder != checkout.folder]
        folders += [checkout.folder] * all(need.advised for need in needs)
        needs = [*needs, *(need for folder in folders for need in listed_needs(folder, by))]
        needs += toolbox_needs(checkout, by)
    ours = [Need(Requirement(text), by) for repo in records for text in repo.needs]
    dropped = {need.name for need in ours} | {name for repo in records for name in repo.unneeded}
    needs = [
        need._replace(generation=generation)
        for need in [need for need in needs if need.name not in dropped] + ours
    ]
    return candidate._replace(needs=needs, generation=generation)


def _imports(module: str) -> bool:
    return subprocess.run([sys.executable, "-c", f"import {module}"], capture_output=True).returncode == 0
