"""`mmfoundation doctor`: say what is installed, whether it works, and how to mend it."""

import importlib.metadata
import platform
import sys
from collections import Counter
from collections.abc import Iterator

from mmfoundation.compat import locate_mmcv, repairs
from mmfoundation.version import __version__

__all__ = ["OPENCV", "run"]

OPENCV = [
    f"opencv-{contrib}python{headless}" for contrib in ("", "contrib-") for headless in ("", "-headless")
]
_MENDING = {
    "torch": "pip install 'torch>=2.10'",
    "torchvision": "install torch and torchvision together, so that their builds match",
    "numpy": "pip install numpy",
    "cv2": f"pip uninstall {' '.join(OPENCV)}; then pip install opencv-python-headless",
}


def _show(label: str, value: object) -> None:
    print(f"  {label:22} {value}", flush=True)


def _check_packages() -> Iterator[str]:
    print("Versions")
    _show("mmfoundation", __version__)
    _show("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for name, mending in _MENDING.items():
        try:
            _show(name, importlib.import_module(name).__version__)
        except Exception as error:  # A mismatched build can raise anything.
            _show(name, "does not import")
            yield f"{name} does not import ({error}). To mend it: {mending}"
    installed = [name for name in OPENCV if any(importlib.metadata.distributions(name=name))]
    if len(installed) > 1:
        yield f"{' and '.join(installed)} overwrite each other's files. To mend it: {_MENDING['cv2']}"


def _check_mmcv() -> Iterator[str]:
    path, is_ours = locate_mmcv() or (None, False)
    _show("import mmcv", "reaches mmfoundation" if is_ours else path or "finds nothing")
    if path is None:
        yield "`import mmcv` finds nothing. Install mmfoundation with pip; a place on sys.path is not enough."
    elif not is_ours:
        yield f"The mmcv at {path} hides ours. To use ours: pip uninstall mmcv mmcv-full mmcv-lite"


def _show_repairs() -> None:
    if not repairs.is_enabled():
        print(f"Repairs are off, because {repairs.SWITCH}=0")
        return
    print(f"Repairs, in memory ({repairs.SWITCH}=0 turns them off)")
    folders = list(repairs.installed_folders())
    for folder in folders:
        counts = Counter(reason for file in repairs.repaired_files(folder) for reason in file.reasons)
        _show(folder.name, folder)
        for reason, count in counts.items():
            _show(f"  in {count} file{'s' * (count > 1)}", reason)
    if not folders:
        _show("none", "no repo that needs any is installed")


def run() -> int:
    problems = [*_check_packages(), *_check_mmcv()]
    _show_repairs()
    if "torch" in sys.modules:
        from mmfoundation.cli._op_checks import check_kernels

        problems += check_kernels(_show)
    print("\nProblems" if problems else "\nAll is well.")
    for problem in problems:
        print(f"  - {problem}")
    return 1 if problems else 0
