"""What the repairs would do to files on disk, which are only ever read."""

import difflib
import io
import os
import tokenize
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mmfoundation.compat import repos
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.loading import text_of
from mmfoundation.compat.repairs.reach import owners_of, repairs_for

__all__ = [
    "Miss",
    "RepairedFile",
    "code_files",
    "code_folders",
    "installed_folders",
    "misses",
    "repaired_files",
]


class RepairedFile(NamedTuple):
    """A file's path below the folder that was searched, its bytes before and after, and why."""

    path: Path
    before: bytes
    after: bytes
    reasons: list[str]

    def diff(self) -> bytes:
        """A unified diff, as `git apply` and `patch -p1` take it."""
        name = os.fsencode(self.path.as_posix())
        sides = self.before.splitlines(keepends=True), self.after.splitlines(keepends=True)
        lines = difflib.diff_bytes(difflib.unified_diff, *sides, b"a/" + name, b"b/" + name)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


class Miss(NamedTuple):
    """One of a repo's own repairs that matched less often than its record says it must."""

    release: repos.Release
    entry: repos.Own
    found: int

    def __str__(self) -> str:
        return (
            f"{self.release}: the repair for '{self.entry.repair.reason}' matched {self.found} of "
            f"{self.entry.matches} times in {self.entry.files}"
        )


def code_folders(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """A repo's folders with the names of their files: not its configs, its build, or an environment in it."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(child for child in children if _holds_code(Path(parent, child)))
        yield Path(parent), sorted(names)


def code_files(folder: Path) -> Iterator[Path]:
    """The Python files that a repo imports or runs."""
    for parent, names in code_folders(folder):
        yield from filter(
            Path.is_file, (parent / name for name in names if name.endswith(".py") and name != "setup.py")
        )


def repaired_files(folder: Path) -> Iterator[RepairedFile]:
    """The files in `folder` that a repair changes."""
    folder = folder.resolve()
    for file in code_files(folder):
        before = file.read_bytes()
        repaired = apply_repairs(text_of(before), repairs_for(file))
        if repaired.counts:
            reasons = list(dict.fromkeys(repair.reason for repair in repaired.counts))
            after = _encode_like(before, repaired.after.text)
            yield RepairedFile(file.relative_to(folder), before, after, reasons)


def misses(folder: Path) -> list[Miss]:
    """The misses of the known repos in `folder`. Their code has changed, so it may still have the fault."""
    found: dict[repos.Release, Counter[repos.Own]] = defaultdict(Counter)
    with_scripts = set()
    for file in code_files(folder.resolve()):
        for release, path in owners_of(file):
            counts, entries = found[release], release.repairs_of(path)
            if path.startswith("tools/"):
                with_scripts.add(release)
            for entry in entries:
                repaired = apply_repairs(text_of(file.read_bytes()), [entry.repair])
                counts[entry] += repaired.counts[entry.repair] or repaired.count_mended(entry.repair)
    return [
        Miss(release, entry, counts[entry])
        for release, counts in found.items()
        for entry in release.repairs
        if counts[entry] < entry.matches and (release in with_scripts or not entry.files.startswith("tools/"))
    ]


def installed_folders() -> Iterator[Path]:
    """The folder of each importable package that has a record. Nothing is imported."""
    for spec in filter(None, map(find_spec, repos.packages())):
        if spec.origin:
            yield Path(spec.origin).parent


def _holds_code(folder: Path) -> bool:
    name = folder.name
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    is_hidden = name.startswith(".") and name != ".mim"
    is_output = name in ("build", "work_dirs", "site-packages") and not (folder / "__init__.py").exists()
    return not (is_environment or is_hidden or is_output or name.endswith("configs"))


def _encode_like(original: bytes, source: str) -> bytes:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(original).readline)
    return source.replace("\n", "\r\n" if b"\r\n" in original else "\n").encode(encoding)
