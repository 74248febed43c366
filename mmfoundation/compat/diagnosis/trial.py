"""Importing a repo in a new process, which sees what has been installed since this one began."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.diagnosis.reading import package_remedy

__all__ = ["Failure", "Trial", "trial_of_packages", "trials_of"]

#: A toolbox's `__init__.py` imports none of these, though every run needs some.
_PARTS = ["apis", "core", "datasets", "engine", "evaluation", "models", "structures", "visualization"]
_LONGEST_SECONDS = 900


class Failure(NamedTuple):
    """What went wrong with one target.

    Attributes:
        target: A module, a script or a config.
        error: The exception's type and text.
        place: The last line of the traceback outside Python and mmfoundation, as "file:line".
        missing: The top-level package that was not found, if that is the cause.
        passed_through: The distributions in the traceback, the innermost first.
    """

    target: str
    error: str
    place: str = ""
    missing: str | None = None
    passed_through: Sequence[str] = ()

    def describe(self, generation: int | None = None) -> str:
        remedy = f". To mend it: {package_remedy(self.missing, generation)}" if self.missing else ""
        return f"{self.target}: {self.error}{f' ({self.place})' * bool(self.place)}{remedy}"


class Trial(NamedTuple):
    """What one process is to try.

    Attributes:
        folder: Where it runs. None is for an empty folder.
        scripts: Only their imports are run.
        modules: These must import.
        extras: These may be dead code, so their failures count only as hints at missing packages.
        checkouts: Entries to take on, as if `mmfoundation install` had listed them.
        config: A config whose model must build.
        left_out: Modules and names of mmcv that are known to be missing. Dummies take their place, so
            that the trial gets past them to the next fault.
    """

    folder: Path | None = None
    scripts: Sequence[Path] = ()
    modules: Sequence[str] = ()
    extras: Sequence[str] = ()
    checkouts: dict[str, dict] | None = None
    config: Path | None = None
    left_out: Sequence[str] = ()

    def run(self) -> list[Failure]:
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            command = [sys.executable, "-m", f"{__package__}.probe", str(report)]
            options: dict[str, Any] = dict(
                cwd=self.folder or scratch, capture_output=True, timeout=_LONGEST_SECONDS
            )
            try:
                done = subprocess.run(
                    command, input=json.dumps(self._asdict(), default=str).encode(), **options
                )
            except subprocess.TimeoutExpired:
                return [Failure(self.name, f"importing it did not end in {_LONGEST_SECONDS} seconds")]
            if not report.exists():
                said = done.stderr.decode(errors="replace").strip()[-500:]
                return [
                    Failure(self.name, f"Python ended with status {done.returncode} on importing it. {said}")
                ]
            return [Failure(*row) for row in json.loads(report.read_bytes())]

    @property
    def name(self) -> str:
        return str(self.folder or ", ".join(name for name in self.modules if "." not in name))


def trial_of_packages(folders: Iterable[Path]) -> Trial:
    """For installed packages."""
    return Trial(modules=[name for folder in folders for name in _modules_of(folder)])


def trials_of(checkout: Checkout) -> Iterator[Trial]:
    """One for each project in a checkout, since two may have packages of the same name."""
    for project, scripts in checkout.projects.items():
        modules: list[str] = []
        extras: list[str] = []
        for package in checkout.packages(project):
            names = _modules_of(package)
            (modules if len(names) > 1 or not scripts else extras).extend(names)
        if not checkout.releases:  # A toolbox has dozens of such projects, and few are the fork's.
            plugins = sorted(project.glob("projects/*/__init__.py")) + sorted(
                project.glob("projects/*/*/__init__.py")
            )
            extras += [".".join(init.parent.relative_to(project).parts) for init in plugins]
        yield Trial(
            project,
            scripts,
            modules,
            [name for name in extras if name not in modules and "config" not in name],
        )


def _modules_of(package: Path) -> list[str]:
    entries = sorted(package.iterdir()) if package.is_dir() else []
    parts = [entry.stem for entry in entries if entry.suffix == ".py" or (entry / "__init__.py").exists()]
    return [
        package.stem,
        *(f"{package.stem}.{part}" for part in parts if part in _PARTS or part.endswith("_plugin")),
    ]
