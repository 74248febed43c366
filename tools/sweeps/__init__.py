"""What tools/sweep.py knows about each repo."""

from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name

from sweeps.repo import Repo

__all__ = ["Repo", "find_repo"]

#: By package and major version.
_REPOS = {
    ("mmcls", 0): "sweeps.mmcv1:Classification",
    ("mmdet", 2): "sweeps.detection:Detection",
    ("mmdet", 3): "sweeps.engine_detection:Detection",
    ("mmpose", 0): "sweeps.pose:Pose",
    ("mmpose", 1): "sweeps.engine_pose:Pose",
    ("mmrotate", 0): "sweeps.rotated:RotatedDetection",
    ("mmseg", 0): "sweeps.mmcv1:Segmentation",
}


def find_repo(name: str) -> Repo:
    """The sweep for the installed release of a package. Raises LookupError if there is none."""
    if not name.isidentifier() or not find_spec(name):
        raise LookupError(f"{name} is not installed in this environment; see tools/downstream_env.sh")
    version = getattr(import_module(name), "__version__", "0")
    if not (target := _REPOS.get((name, int(version.split(".")[0])))):
        raise LookupError(f"there is no sweep for {name} {version}")
    repo: Repo = resolve_name(target)(name)
    return repo
