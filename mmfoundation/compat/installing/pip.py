"""Run pip on this environment, also if that has an old pip or none."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from packaging.version import Version

__all__ = ["PipError", "installed_version", "pip", "would_install"]

_OLDEST = Version("22.2")  # the first with --dry-run and --report


class PipError(OSError):
    """Its message has the end of what pip said, unless pip has shown that itself."""

    def __init__(self, command: str, output: str) -> None:
        errors = [line for line in output.splitlines() if line.strip() and not line.startswith("WARNING")]
        super().__init__(
            f"pip {command} failed"
            + (":\n" + "\n".join(errors[-15:]) if errors else ", for the reason above")
        )


def installed_version(name: str) -> str | None:
    # Asking for the module pip would turn off setuptools' distutils.
    return next((found.version for found in importlib.metadata.distributions(name=name)), None)


def pip(command: str, *args: str | Path, silent: bool = False) -> None:
    """Run pip, which shows its own progress and errors unless `silent`."""
    _run([*_pip_command(), command, *args], command, silent)


def would_install(*args: str | Path) -> list[dict[str, Any]]:
    """The entries of pip's installation report for `pip install ARGS`. Nothing is installed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        pip("install", "--dry-run", "--report", report, *args, silent=True)
        entries: list[dict[str, Any]] = json.loads(report.read_text(encoding="utf-8"))["install"]
    return entries


def _run(command: list[str | Path], name: str, silent: bool) -> None:
    output = subprocess.PIPE if silent else None
    done = subprocess.run(command, stdout=output, stderr=subprocess.STDOUT if silent else None)
    if done.returncode:
        raise PipError(name, (done.stdout or b"").decode(errors="replace"))


@cache
def _pip_command() -> list[str | Path]:
    """The environment's own pip, or the one that comes with Python, or one fetched for this run alone."""
    at_hand: list[tuple[Version, list[str | Path]]] = []
    if version := installed_version("pip"):
        at_hand.append((Version(version), [sys.executable, "-m", "pip"]))
    for folder in (
        sysconfig.get_config_var("WHEEL_PKG_DIR"),
        Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled"),
    ):
        for wheel in Path(folder).glob("pip-*.whl") if folder else ():
            at_hand.append((Version(wheel.name.split("-")[1]), [sys.executable, wheel / "pip"]))
    if recent := [command for version, command in at_hand if version >= _OLDEST]:
        return recent[0]

    if not at_hand and not shutil.which("uv"):
        raise ImportError("this needs pip or uv, and found neither")
    fetcher = at_hand[0][1] if at_hand else ["uv", "pip"]
    print("Fetching a newer pip for this run. The environment keeps what it has.", flush=True)
    interpreter = [] if at_hand else ["--python", sys.executable]
    _run(
        [*fetcher, "install", *interpreter, "--target", _own_folder().name, f"pip>={_OLDEST}"],
        "install",
        True,
    )
    return [sys.executable, Path(_own_folder().name, "pip")]


@cache
def _own_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="mmfoundation-pip-")
