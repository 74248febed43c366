"""What a repo asks for: in its metadata, its requirement files, its asserts and its instructions."""

import json
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from mmfoundation.compat import repos
from mmfoundation.compat.checkout import Checkout

__all__ = ["Need", "declared_needs", "listed_needs", "toolbox_needs"]


class Need(NamedTuple):
    """A requirement of a repo's.

    Attributes:
        by: The repo.
        advised: Whether it gives way to a version that the user names, or that another repo must have.
        generation: That of the repo. Another toolbox must be of the same.
    """

    requirement: Requirement
    by: str
    advised: bool = False
    generation: int | None = None

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    def admits(self, version: str) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)


def declared_needs(lines: Iterable[str], extras: Collection[str], by: str) -> Iterator[Need]:
    """From `Requires-Dist`. The repos leave each other to their own installer, in an extra called `mim`."""
    for requirement in map(Requirement, lines):
        marker, requirement.marker = requirement.marker, None
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield Need(requirement, by)
        elif marker.evaluate({"extra": "mim"}):
            yield Need(requirement, by, advised=True)


def listed_needs(folder: Path, by: str) -> Iterator[Need]:
    """From a project's requirement files."""
    # Where there is the first, the second adds the tools for docs and tests.
    files = [
        file for file in (folder / "requirements/runtime.txt", folder / "requirements.txt") if file.is_file()
    ]
    return declared_needs(_lines_of(files[0], set()) if files else (), (), by)


def toolbox_needs(checkout: Checkout, by: str) -> Iterator[Need]:
    """The known repos that a checkout imports and has no copy of, in the versions that it was written for."""
    own = {release.folder.name for release in checkout.releases}
    imported = {
        use.package
        for use in checkout.uses
        if use.is_eager and not use.is_optional and checkout.is_needed(use.file)
    }
    for package in sorted(imported - own):
        if repos.records_of(package) and (provider := repos.provider_of(package, checkout.generation)):
            requirement = Requirement(provider)
            requirement.specifier &= _asserted(checkout, package)
            if package != "mmengine":  # whose newest release serves all, and has decayed least
                requirement.specifier &= _written_for(checkout, package, requirement)
            yield Need(requirement, by, advised=True)


def _asserted(checkout: Checkout, package: str) -> SpecifierSet:
    """The range in the `__init__.py` of the checkout's packages, as in `mmdet_maximum_version = '3.1.0'`."""
    inits = [folder / "__init__.py" for project in checkout.projects for folder in checkout.packages(project)]
    text = "\n".join(init.read_text(encoding="latin-1") for init in inits)
    bounds = re.findall(rf"""^{package}_(min|max)\w* *= *['"](\d[\d.]*(?:rc\d+)?)['"]""", text, re.I | re.M)
    includes_newest = re.search(rf"<=\s*[\w.]*\(?\s*{package}_max", text, re.IGNORECASE)
    signs = {"min": ">=", "max": "<=" if includes_newest else "<"}
    return SpecifierSet(",".join(signs[side.lower()] + version for side, version in bounds))


def _written_for(checkout: Checkout, package: str, requirement: Requirement) -> SpecifierSet:
    """The release that its instructions name, or else those that there were when it was written."""
    # A whole toolbox states its ranges, and its prose and history are those of the original.
    is_toolbox = bool(checkout.releases or _asserted(checkout, package))
    name, on_github = requirement.name, requirement.name.replace("mmdet", "mmdetection")
    command = rf"(?:{name} ?== ?|cd {on_github}/?\s+git checkout v)"
    prose = rf"(?:{name}|{on_github})(?:[ -]v?|/tree/v)"
    for start in [command] if is_toolbox else [command, prose]:
        named = re.compile(rf"(?<![\w-]){start}(\d+\.\d+\.\d+(?:rc\d+)?)", re.IGNORECASE)
        found = [pin for text in checkout.instructions.values() for pin in named.findall(text)]
        if pins := [pin for pin in found if requirement.specifier.contains(pin, prereleases=True)]:
            return SpecifierSet(f"=={max(pins, key=Version)}")
    if is_toolbox or checkout.generation != 1:
        return SpecifierSet()
    users = {use.file for use in checkout.uses if use.package == package}
    day = _last_changed(checkout.folder, users.intersection(checkout.scripts) or users)
    return repos.releases_until(requirement.name, day) if day else SpecifierSet()


def _last_changed(folder: Path, files: Iterable[Path]) -> str:
    """By git's history, if any. A `train.py` is copied from a toolbox, and changes when that does."""
    command: list[str | Path] = ["git", "--literal-pathspecs", "log", "-1", "--format=%as", "--", *files]
    return (
        subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.strip()
        if shutil.which("git")
        else ""
    )


def _lines_of(file: Path, seen: set[Path]) -> Iterator[str]:
    """The requirements in a file of pip's, and in those that it includes. Options are passed over."""
    seen.add(file.resolve())
    data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")  # `pip freeze >` writes UTF-16 in PowerShell.
    for written in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--\w.*", "", written).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
            if (other := file.parent / included[1]).is_file() and other.resolve() not in seen:
                yield from _lines_of(other, seen)
        elif line := _named(line):
            try:
                yield str(Requirement(line))
            except InvalidRequirement:
                print(f"Passing over {written.strip()!r} in {file}, which is no requirement.", flush=True)


def _named(line: str) -> str:
    """A line as a requirement that starts with its name."""
    if url := re.fullmatch(
        r"(?:-e\s*)?(\w+\+\w+://\S+?([\w.-]+?)(?:\.git)?/?(?:@[\w./-]+)?(?:#(?:egg=([\w.-]+))?\S*)?)", line
    ):
        return f"{url[3] or url[2]} @ {url[1]}"
    # A frozen conda environment points at the folders of conda's own build machines.
    return "" if line.startswith("-") else re.sub(r"\s*@\s*file:.*", "", line)
