"""Stand-in source folders for things that pip cannot build as they are."""

import ast
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Collection
from pathlib import Path
from tempfile import mkdtemp

from mmfoundation.compat.installing.pip import pip
from mmfoundation.compat.repos import release_at
from mmfoundation.compat.stand_ins.mmdet3d_ops import stood_in_for

__all__ = ["buildable_checkout", "buildable_release", "portable_xtcocotools"]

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
    """`checkout`, or if its setup.py must be changed, a folder in `parent` that links to its other files."""
    setup = checkout / "setup.py"
    text = original = setup.read_bytes() if setup.is_file() else b""
    if sys.version_info >= (3, 13):  # The repos read their version back from `locals()` after an `exec`.
        text = text.replace(b"return locals()[", b"return __import__('runpy').run_path(version_file)[")
    if release := release_at(checkout / "mmdet3d"):
        text = _without_extensions(text, stood_in_for(release))
    if text == original:
        return checkout
    links = parent / f"{checkout.name}-links"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir(parents=True)
    for entry in checkout.iterdir():
        if entry.name not in ("setup.py", "build") and entry.suffix != ".egg-info":
            (links / entry.name).symlink_to(entry)
    (links / "setup.py").write_bytes(text)
    return links


def buildable_release(requirement: str, parent: Path) -> Path:
    """The same for a release, which is fetched. If that is a wheel, it stays as it is."""
    folder = Path(mkdtemp(dir=parent))
    pip("download", "--no-deps", "--no-build-isolation", "--dest", folder, requirement, silent=True)
    (file,) = folder.iterdir()
    if not tarfile.is_tarfile(file):
        return file
    with tarfile.open(file) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.10.12.
        archive.extractall(folder)
    return buildable_checkout(next(folder.glob("*/setup.py")).parent, folder)


def _without_extensions(setup: bytes, names: Collection[str]) -> bytes:
    """A setup.py that builds only its other extensions, such as those that a fork has added."""

    def is_named(call: ast.expr) -> bool:
        keywords = call.keywords if isinstance(call, ast.Call) else []
        return any(each.arg == "name" and getattr(each.value, "value", None) in names for each in keywords)

    tree = ast.parse(setup)
    lists = [node for node in ast.walk(tree) if isinstance(node, ast.List) and any(map(is_named, node.elts))]
    for node in lists:
        node.elts = [element for element in node.elts if not is_named(element)]
    return ast.unparse(tree).encode() if lists else setup
