"""What a checkout's source asks for and this environment lacks."""

import re
import sys
from collections import defaultdict
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mmfoundation.compat import repos
from mmfoundation.compat.checkout import Checkout, Use
from mmfoundation.compat.repairs.files import code_folders
from mmfoundation.compat.repairs.general.side_imports import DISPENSABLE
from mmfoundation.compat.repairs.reach import owners_of
from mmfoundation.compat.stand_ins.finder import STAND_INS
from mmfoundation.compat.stand_ins.mmdet3d_ops import stood_in_for

__all__ = ["Finding", "package_remedy", "read_for_problems"]

_Fault = tuple[str, str, str]  # what is missing, what is wrong, and the remedy

_MISSING = "is missing"
_PLACES_SHOWN = 3
_MODULE_SUFFIXES = (".py", *EXTENSION_SUFFIXES)
_DECLARED = re.compile(r"""(?:[Ee]xtension|_ext)\(\s*(?:name\s*=\s*)?['"](?:[\w.]+\.)?(\w+)['"]""")


class Finding(NamedTuple):
    """Something that is missing.

    Attributes:
        name: The module, or the dotted name in mmcv.
        text: What is wrong, where, and the remedy.
        blocks: False if only demos, tools or single functions need it.
    """

    name: str
    text: str
    blocks: bool


def read_for_problems(checkout: Checkout) -> list[Finding]:
    """The missing names of mmcv, packages and compiled extensions. Optional imports do not count."""
    extensions = _Extensions(checkout)
    local = {
        part for file in checkout.files for part in file.relative_to(checkout.folder).with_suffix("").parts
    }
    local.update(link.name for link in checkout.links)
    at_the_top = {
        entry.stem for project in {checkout.folder, *checkout.projects} for entry in project.iterdir()
    }

    def fault(use: Use) -> _Fault | None:
        if use.package == "mmcv":
            return _mmcv_fault(use.name)
        # A folder deep inside may share its name with a package that we know to be another.
        is_local = use.package in (at_the_top & local if repos.provider_of(use.package, None) else local)
        if use.package and not is_local and _is_importable(use.package):
            return None
        if (unbuilt := extensions.fault(use)) or is_local or not use.package:
            return unbuilt
        return (
            use.package,
            f"The package {use.package} is not installed",
            package_remedy(use.package, checkout.generation),
        )

    uses = defaultdict(list)
    for use in checkout.uses:
        if not use.is_optional and (found := fault(use)):
            uses[found].append(use)
    return [_finding(checkout, *found, places) for found, places in uses.items()]


def package_remedy(package: str, generation: int | None) -> str:
    if requirement := repos.provider_of(package, generation):
        return f"mmfoundation install '{requirement}'"
    unknown = "install it as the repo's instructions say; we do not know which distribution provides it"
    return repos.ELSEWHERE.get(package, unknown)


def _finding(checkout: Checkout, name: str, fault: str, remedy: str, uses: list[Use]) -> Finding:
    # A function imports what only one option needs. A name that mmcv lacks altogether is another matter.
    is_lost = name.startswith("mmcv.") and fault.endswith(_MISSING)
    blocking = [use for use in uses if checkout.is_needed(use.file) and (use.is_eager or is_lost)]
    blocking = [use for use in blocking if not _does_without(use)]
    places = list(
        dict.fromkeys(f"{use.file.relative_to(checkout.folder)}:{use.line}" for use in blocking or uses)
    )
    more = [f"{len(places) - _PLACES_SHOWN} more"] * (len(places) > _PLACES_SHOWN)
    return Finding(
        name, f"{fault} ({', '.join(places[:_PLACES_SHOWN] + more)}). To mend it: {remedy}", bool(blocking)
    )


def _does_without(use: Use) -> bool:
    return any(use.package in owner.release.repo.unneeded for owner in owners_of(use.file))


@cache
def _is_importable(package: str) -> bool:
    is_answered = package in STAND_INS or package in DISPENSABLE
    return is_answered or package in sys.stdlib_module_names or find_spec(package) is not None


@cache
def _mmcv_fault(dotted: str) -> _Fault | None:
    from mmfoundation.compat.placeholders import why_not_provided

    path, *rest = dotted.split(".")
    found: object = import_module(path)
    for position, name in enumerate(rest, 1):
        if not isinstance(owner := found, ModuleType):
            break
        path = f"{path}.{name}"
        # `mmcv.ops.nms` is a function at the end of a name, and a module in the middle.
        is_attribute = hasattr(owner, name)
        submodule = None if is_attribute and position == len(rest) else _submodule(path)
        if not (is_attribute or submodule):
            close = get_close_matches(name, dir(owner), 1, 0.8)
            return path, f"{path} {_MISSING}", f"use {close[0]}" if close else "copy it into the repo"
        found = submodule or getattr(owner, name)
    if why := why_not_provided(found):
        return dotted, f"{dotted} fails when it is called: {why}", "use a config that does without it"
    return None


def _submodule(path: str) -> ModuleType | None:
    try:
        return import_module(path)
    except ImportError:
        return None


class _Extensions:
    """A checkout's compiled modules, by the last part of their names."""

    def __init__(self, checkout: Checkout) -> None:
        self._builders: dict[str, Path] = {}
        self._present = {name for release in checkout.releases for name in stood_in_for(release)}
        self._packages: set[str] = set()
        for folder, files in code_folders(checkout.folder):
            self._packages.add(folder.name)
            self._present.update(file.partition(".")[0] for file in files if file.endswith(_MODULE_SUFFIXES))
            if "setup.py" in files:
                declared = _DECLARED.findall((folder / "setup.py").read_text(encoding="latin-1"))
                self._builders.update(dict.fromkeys(declared, folder))

    def fault(self, use: Use) -> _Fault | None:
        for name in use.name.split("."):
            looks_compiled = use.name == f".{name}" and re.search(r"_(ext|cuda)$|^_C$", name)
            if (name in self._builders or looks_compiled) and name not in self._present:
                folder = self._builders.get(name)
                build = f"pip install --no-build-isolation --no-deps -e '{folder}'" if folder else "build it"
                return (
                    name,
                    f"The compiled extension {name} is not built",
                    f"{build}, or use the same op from mmcv.ops",
                )
            if name in self._present and name not in self._packages:
                break  # What follows a module is a class or function, even if an extension has its name.
        return None
