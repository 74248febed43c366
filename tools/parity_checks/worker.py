"""One library's side of a check: `python -m parity_checks.worker LIBRARY MODULE FUNCTION FOLDER`."""

import importlib
import pickle
import sys
from pathlib import Path

from parity_checks.sides import enter

__all__ = ["main"]


def main(library: str, module: str, function: str, folder: str) -> None:
    enter(library)
    results = getattr(importlib.import_module(f"parity_checks.{module}"), function)(Path(folder), library)
    Path(folder, f"{library}.pkl").write_bytes(pickle.dumps(list(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
