"""Processes in which `import mmcv` gives one library or the other, on the same torch and toolboxes."""

import importlib
import logging
import os
import warnings
from pathlib import Path

__all__ = ["ROOT", "enter", "environment"]

ROOT = Path(__file__).resolve().parents[2]


def environment(installed: Path, library: str, generation: int) -> dict[str, str]:
    """For the Python in `installed`, which tools/real_mmcv.sh made. `library` is "mmcv" or "ours"."""
    paths = [ROOT, ROOT / "tools", *ROOT.glob(f"build/mmcv{generation}/lib/*/site-packages")]
    settings = {"PYTHONHASHSEED": "0", "MMFOUNDATION_FAST": "0"}
    if library == "ours":
        paths.insert(0, ROOT / "mmfoundation/compat/top_level")
        settings["MMFOUNDATION_MMCV_VERSION"] = "1.7.0" if generation == 1 else "2.1.0"
    else:
        settings["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # mmcv is older than torch's refusal of pickles.
        if generation == 1:
            paths.insert(0, installed / "mmcv1/lib/python3.10/site-packages")
    return os.environ | settings | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def enter(library: str) -> None:
    """The first thing to do in such a process."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if library == "ours":
        importlib.import_module("_mmfoundation_startup").install()  # Once installed, a .pth file does this.
    import mmcv

    if mmcv.imread.__module__.startswith("mmfoundation") != (library == "ours"):
        raise ImportError(f"{library} was asked for, but mmcv is {mmcv.__file__}")
    if library == "mmcv":  # The toolboxes refuse later versions by their number alone.
        mmcv.__version__ = {"1.7.1": "1.7.0", "2.2.0": "2.1.0"}[mmcv.__version__]
