"""`mmfoundation build`: compile kernels into this installation, from the sources that it holds."""

import csv
import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mmfoundation.extension import BuildError, compiling, cuda
from mmfoundation.extension.libraries import OWN_SOURCES
from mmfoundation.extension.toolchain import host_compiler
from mmfoundation.utils import atomic_write

__all__ = ["run"]

_DESTINATION = Path(__file__).parents[1] / "ops" / "lib"


def _record(files: Sequence[Path]) -> None:
    """List the files as the wheel's own, or an upgrade would leave old kernels under new Python code."""
    site = _DESTINATION.parents[2]
    for installed in importlib.metadata.distributions(name="mmfoundation", path=[str(site)]):
        for record in (site / file for file in installed.files or () if file.match("*.dist-info/RECORD")):
            rows = {row[0]: row for row in csv.reader(record.read_text(encoding="utf-8").splitlines())}
            rows |= {name: [name, "", ""] for name in (file.relative_to(site).as_posix() for file in files)}
            with atomic_write(record, "w") as target:
                csv.writer(target, lineterminator="\n").writerows(rows.values())


def run(kinds: Sequence[str]) -> int:
    try:
        if not os.access(_DESTINATION if _DESTINATION.exists() else _DESTINATION.parent, os.W_OK):
            raise BuildError(f"{_DESTINATION} cannot be written. Run this as the user who installed it.")
        if "cuda" in kinds and sys.platform != "linux":
            raise BuildError("The CUDA kernels build on Linux only.")
        host_compiler()  # Better to learn now than after a download.
        with tempfile.TemporaryDirectory() as scratch:
            libraries = OWN_SOURCES.cpu_libraries() if "cpu" in kinds else []
            if "cuda" in kinds:
                nvcc = cuda.working_nvcc(Path(scratch, "pip"), may_fetch=True)
                libraries.append(OWN_SOURCES.cuda_library(nvcc))
            _record(compiling.add(libraries, Path(scratch, "build"), _DESTINATION))
    except BuildError as error:
        print("mmfoundation:", error, file=sys.stderr)
        return 1
    print("Done. `mmfoundation doctor` checks the result.")
    return 0
