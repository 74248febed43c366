"""`mmfoundation doctor`: say what is installed, whether it works, and how to mend it."""

import importlib.metadata
import platform
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import _mmfoundation_startup as startup
from mmfoundation.cli import _repo_checks
from mmfoundation.compat import locate_mmcv, repairs
from mmfoundation.compat.repos import OPENCV
from mmfoundation.version import __version__

__all__ = ["OPENCV", "run"]

_WAS_STARTED = startup.is_installed()  # `import mmcv` would make up for it later.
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


def _check_startup() -> Iterator[str]:
    if not _WAS_STARTED:
        yield (
            "Python has not run zz_mmfoundation.pth, so scripts, and modules imported before mmcv, go "
            "unrepaired. To mend it: install mmfoundation again with pip, into site-packages"
        )


def _show_repairs(folders: list[Path] | None = None) -> int:
    """Returns how many repairs missed."""
    if not repairs.is_enabled():
        print(f"Repairs are off, because {repairs.SWITCH}=0")
        return 0
    print(f"Repairs, in memory ({repairs.SWITCH}=0 turns them off)")
    folders, missed = folders or _repo_checks.repo_folders(), 0
    for folder in folders:
        _show(folder.name, folder)
        counts = Counter(reason for file in repairs.repaired_files(folder) for reason in file.reasons)
        for reason, count in counts.items():
            _show(f"  in {count} file{'s' * (count > 1)}", reason)
        for miss in repairs.misses(folder):
            _show("  MISSED", miss)
            missed += 1
    if not folders:
        _show("none", "no repo that needs any is installed")
    return missed


def run(path: str | None = None, config: str | None = None) -> int:
    if path and not Path(path).is_dir():
        raise NotADirectoryError(f"{path} is not a folder")
    # Configs are usually named from the top of the checkout.
    files = [Path(config), Path(path or "", config)] if config else []
    if files and not (files := [file.resolve() for file in files if file.is_file()]):
        raise FileNotFoundError(f"there is no config {config}")

    problems = [*_check_packages(), *_check_mmcv(), *_check_startup()]
    missed = _show_repairs([Path(path).resolve()] if path else None)
    if path:
        problems += _repo_checks.check_checkout(Path(path), files[0] if files else None)
    else:
        problems += _repo_checks.check_installed()
        if "torch" in sys.modules:
            from mmfoundation.cli._op_checks import check_kernels

            problems += check_kernels(_show)
    if missed:
        print("\nA repair missed: the code is not the release's, and may still have that fault.")
    print("\nProblems" if problems else "\nNothing else is amiss." if missed else "\nAll is well.")
    for problem in problems:
        print(f"  - {problem}")
    return 1 if problems else 0
