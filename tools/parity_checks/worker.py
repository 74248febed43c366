"""One library's side of a check: `python -m parity_checks.worker LIBRARY MODULE FUNCTION FOLDER`."""

import importlib
import logging
import pickle
import sys
import warnings
from pathlib import Path

__all__ = ["main"]


def main(library: str, module: str, function: str, folder: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if library == "ours":
        importlib.import_module("_mmfoundation_startup").install()  # Once installed, a .pth file does this.
    import mmcv

    if mmcv.imread.__module__.startswith("mmfoundation") != (library == "ours"):
        raise ImportError(f"{library} was asked for, but mmcv is {mmcv.__file__}")
    if library == "mmcv":  # The toolboxes refuse later versions by their number alone.
        mmcv.__version__ = {"1.7.1": "1.7.0", "2.2.0": "2.1.0"}[mmcv.__version__]
    results = getattr(importlib.import_module(f"parity_checks.{module}"), function)(Path(folder), library)
    Path(folder, f"{library}.pkl").write_bytes(pickle.dumps(list(results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
