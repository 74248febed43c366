"""Run this interpreter's pip."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

__all__ = ["pip", "would_install"]


def pip(*args: str | Path) -> None:
    """Run pip, which shows its own progress and errors."""
    if not any(distributions(name="pip")):  # Looking for the module would turn off setuptools' distutils.
        raise ImportError(f"this needs pip; add it with: {sys.executable} -m ensurepip")
    if subprocess.run([sys.executable, "-m", "pip", *args]).returncode:
        raise OSError(f"pip {args[0]} failed, for the reason above")


def would_install(*args: str) -> list[dict[str, Any]]:
    """The entries of pip's installation report for `pip install ARGS`. Nothing is installed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        pip("install", "--quiet", "--dry-run", "--report", report, *args)
        entries: list[dict[str, Any]] = json.loads(report.read_text(encoding="utf-8"))["install"]
    return entries
