"""Stand-in source folders for two things that pip cannot build as they are."""

import shutil
import sys
import zipfile
from pathlib import Path

from mmfoundation.compat.installing.pip import pip

__all__ = ["buildable_checkout", "portable_xtcocotools"]

_XTCOCOTOOLS = "1.14.3"
_XTCOCOTOOLS_PROJECT = f"""
[project]
name = "xtcocotools"
version = "{_XTCOCOTOOLS}+mmfoundation"
dependencies = ["matplotlib", "numpy", "pycocotools"]
"""


def portable_xtcocotools(folder: Path) -> Path:
    """Put together, in `folder`, xtcocotools' own Python files with pycocotools' compiled part for theirs.

    Its wheels need numpy 1 and stop at Python 3.11, and its source release does not build.
    """
    any_wheel = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux1_x86_64"]
    pip("download", "--quiet", "--no-deps", *any_wheel, "--dest", folder, f"xtcocotools=={_XTCOCOTOOLS}")
    project = folder / "xtcocotools"
    with zipfile.ZipFile(next(folder.glob("xtcocotools-*.whl"))) as wheel:
        wheel.extractall(project, [name for name in wheel.namelist() if name.endswith(".py")])
        (project / "LICENSE").write_bytes(wheel.read(f"xtcocotools-{_XTCOCOTOOLS}.dist-info/LICENSE"))
    (project / "xtcocotools" / "_mask.py").write_text("from pycocotools._mask import *\n")
    (project / "pyproject.toml").write_text(_XTCOCOTOOLS_PROJECT)
    return project


def buildable_checkout(checkout: Path, parent: Path) -> Path:
    """`checkout`, or if this Python cannot run its setup.py, a folder in `parent` that links to its files.

    The repos read their version back from `locals()` after an `exec`, which Python 3.13 no longer allows.
    """
    setup = checkout / "setup.py"
    old, new = b"return locals()[", b"return __import__('runpy').run_path(version_file)["
    if sys.version_info < (3, 13) or not setup.is_file() or old not in setup.read_bytes():
        return checkout
    links = parent / f"{checkout.name}-links"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir(parents=True)
    for entry in checkout.iterdir():
        if entry.name not in ("setup.py", "build") and entry.suffix != ".egg-info":
            (links / entry.name).symlink_to(entry)
    (links / "setup.py").write_bytes(setup.read_bytes().replace(old, new))
    return links
