"""`mmfoundation install`: install downstream repos with the dependencies that they really need."""

import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mmfoundation.cli._pip import pip, would_install
from mmfoundation.cli._unbuildable import buildable_checkout, portable_xtcocotools
from mmfoundation.cli.doctor import OPENCV
from mmfoundation.compat.bridge.startup import write_hook

__all__ = ["run"]

_MMCV = ("mmcv", "mmcv-full", "mmcv-lite")
_LEFT_OUT = {
    **dict.fromkeys(_MMCV, "mmfoundation takes its place"),
    **dict.fromkeys(OPENCV, "it would overwrite the OpenCV that mmfoundation came with"),
    "chumpy": "it does not build, and the repos never import it",
}
#: What a repo imports without saying so.
_UNDECLARED = {"mmpose>=1": ["mmdet>=3", "albumentations==1.3.1"]}  # later ones changed RTMPose's arguments
#: The repos' setup.py files import torch. An old pip would run `setup.py develop`, which isolates them again.
_ALONE = ["--no-deps", "--no-build-isolation", "--use-pep517"]


class _Repo(NamedTuple):
    name: str
    version: str
    needs: list[Requirement]
    pip_args: list[str]  # empty if it is installed already


def run(requirements: list[str], editable: list[str], dry_run: bool) -> int:
    if not requirements and not editable:
        raise ValueError("name a repo to install, such as mmpose==0.29.0, or the path of a checkout")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wanted = [_pip_args(text, scratch) for text in requirements]
        # An editable install goes on using its folder. This is where pip keeps such folders too.
        wanted += [["--editable", _checkout(path, Path(sys.prefix, "src"))] for path in editable]
        repos, others = _gather(wanted, scratch)
        pins = _resolve(others)

        new = [repo for repo in repos if repo.pip_args]
        names = [*(f"{repo.name}=={repo.version}" for repo in new), *pins]
        print("To install:", " ".join(names) or "nothing", flush=True)
        if pins and not dry_run:
            pip("install", "--no-deps", *pins)
        if new and not dry_run:
            pip("install", *_ALONE, *(arg for repo in new for arg in repo.pip_args))
        if any(repo.name == "mmengine" for repo in repos) and not dry_run:
            print(f"Wrote {write_hook()}, so that mmengine is repaired from its first import.")
    return 0


def _pip_args(text: str, scratch: Path) -> list[str]:
    try:
        Requirement(text)
    except InvalidRequirement:
        return [text if "://" in text or Path(text).is_file() else _checkout(text, scratch)]
    return [text]


def _checkout(text: str, scratch: Path) -> str:
    path = Path(text).expanduser().resolve()
    if not any((path / name).is_file() for name in ("setup.py", "pyproject.toml")):
        raise ValueError(f"{text!r} is neither a requirement nor a folder with a setup.py or pyproject.toml")
    return str(buildable_checkout(path, scratch))


def _gather(wanted: Sequence[list[str]], scratch: Path) -> tuple[list[_Repo], list[str]]:
    """The repos, which pip must install without their requirements, and what they need besides."""
    repos = [_inspect(args, scratch) for args in wanted]
    others = []
    for repo in repos:  # which grows
        for need in repo.needs:
            name = canonicalize_name(need.name)
            chosen = next((other for other in repos if other.name == name), None)
            if name in _LEFT_OUT:
                print(f"Leaving out {name}, which {repo.name} asks for: {_LEFT_OUT[name]}.", flush=True)
            elif chosen and not need.specifier.contains(chosen.version, prereleases=True):
                raise ValueError(f"{repo.name} {repo.version} needs {need}, not {name} {chosen.version}")
            elif not chosen and (name.startswith("mm") or name == "xtcocotools"):
                repos.append(_inspect([str(need)], scratch))
            elif not chosen:
                others.append(str(need))
    return repos, others


def _inspect(args: list[str], scratch: Path) -> _Repo:
    """Find out what `pip install ARGS` would take, and what that needs."""
    try:
        asked = Requirement(args[0])
    except InvalidRequirement:
        asked = Requirement("a-path")
    if (name := canonicalize_name(asked.name)) in _LEFT_OUT:
        raise ValueError(f"{name} is not to be installed: {_LEFT_OUT[name]}")
    if name == "xtcocotools" and not _imports("xtcocotools.mask"):
        args = [str(portable_xtcocotools(scratch))]

    print(f"Reading the requirements of {args[-1]}", flush=True)
    if entries := would_install(*_ALONE, *args):
        metadata = entries[0]["metadata"]
    else:
        metadata, args = importlib.metadata.metadata(name).json, []
    name, version = canonicalize_name(metadata["name"]), metadata["version"]
    return _Repo(
        name, version, list(_needs(name, version, metadata.get("requires_dist", []), asked.extras)), args
    )


def _needs(name: str, version: str, declared: list[str], extras: set[str]) -> Iterator[Requirement]:
    for need in map(Requirement, declared):
        # The repos leave mmengine to their own installer, in an extra of its name.
        chosen = {"", *extras, *["mim"] * (need.name == "mmengine")}
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in chosen):
            need.marker = None
            yield need
    for text, needs in _UNDECLARED.items():
        if (repo := Requirement(text)).name == name and version in repo.specifier:
            yield from map(Requirement, needs)


def _resolve(requirements: list[str]) -> list[str]:
    """All that pip would install for these, pinned, less whatever must be left out at any depth."""
    pins = []
    for entry in would_install(*requirements) if requirements else []:
        name = canonicalize_name(entry["metadata"]["name"])
        if name not in _LEFT_OUT:
            direct = (text for text in requirements if canonicalize_name(Requirement(text).name) == name)
            pin = f"{name}=={entry['metadata']['version']}"
            pins.append(next(direct, pin) if entry["is_direct"] else pin)
    return pins


def _imports(module: str) -> bool:
    return subprocess.run([sys.executable, "-c", f"import {module}"], capture_output=True).returncode == 0
