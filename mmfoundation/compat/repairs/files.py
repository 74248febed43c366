"""What the repairs would do to files on disk, which are only ever read."""

import difflib
import io
import os
import tokenize
from collections.abc import Iterator
from importlib.util import decode_source, find_spec
from pathlib import Path
from typing import NamedTuple

from mmfoundation.compat.repairs.table import PACKAGES, module_name, repair_source

__all__ = ["RepairedFile", "installed_folders", "repaired_files"]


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


def repaired_files(folder: Path) -> Iterator[RepairedFile]:
    """The files in `folder` that a repair changes. Virtual environments inside it are left out."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(child for child in children if not Path(parent, child, "pyvenv.cfg").exists())
        for file in (Path(parent, name) for name in sorted(names) if name.endswith(".py")):
            if file.is_file() and (module := module_name(file)):
                before = file.read_bytes()
                try:
                    source = decode_source(before)
                except (SyntaxError, UnicodeDecodeError):
                    continue  # Python could not import it either
                source, applied = repair_source(module, source, keep_lines=False)
                if applied:
                    reasons = list(dict.fromkeys(repair.reason for repair in applied))
                    yield RepairedFile(
                        file.relative_to(folder), before, _encode_like(before, source), reasons
                    )


def installed_folders() -> Iterator[Path]:
    """The folder of each importable package that has repairs. Nothing is imported."""
    for spec in filter(None, map(find_spec, sorted(PACKAGES))):
        yield from map(Path, spec.submodule_search_locations or ())


def _encode_like(original: bytes, source: str) -> bytes:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(original).readline)
    return source.replace("\n", "\r\n" if b"\r\n" in original else "\n").encode(encoding)
