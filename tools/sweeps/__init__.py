"""How tools/sweep.py builds each repo's models, and draws data for them."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from mmfoundation.compat import repos
from sweeps.repo import Repo

__all__ = ["Repo", "find_release", "find_repo"]

#: By package and generation of mmcv.
_REPOS = {
    ("mmcls", 1): "classification:Classification",
    ("mmdet", 1): "detection:Detection",
    ("mmdet3d", 1): "mmcv1_points:Points",
    ("mmflow", 1): "flow:OpticalFlow",
    ("mmpose", 1): "pose:Pose",
    ("mmrotate", 1): "rotated:RotatedDetection",
    ("mmseg", 1): "segmentation:Segmentation",
    ("mmtrack", 1): "tracking:Tracking",
    ("mmaction", 2): "engine_actions:Actions",
    ("mmdet", 2): "engine_detection:Detection",
    ("mmdet3d", 2): "engine_points:Points",
    ("mmocr", 2): "engine_ocr:Ocr",
    ("mmpose", 2): "engine_pose:Pose",
    ("mmpretrain", 2): "engine_classification:Classification",
    ("mmrotate", 2): "engine_rotated:RotatedDetection",
    ("mmseg", 2): "engine_segmentation:Segmentation",
    ("mmagic", 2): "engine_generation:Generation",
    ("mmyolo", 2): "engine_yolo:Yolo",
}


def find_release(package: str) -> repos.Release:
    """The installed release of a package, which is not imported. Raises LookupError if it has no sweep."""
    if package not in (known := sorted({name for name, _ in _REPOS})):
        raise LookupError(f"there is no sweep for {package}; choose from {', '.join(known)}")
    spec = find_spec(package)
    if not (spec and spec.origin and (release := repos.release_at(Path(spec.origin).parent))):
        distribution = repos.records_of(package)[0].distribution
        raise LookupError(f"{package} is not installed here; run `mmfoundation install {distribution}`")
    if not release.is_known or (package, release.repo.generation) not in _REPOS:
        raise LookupError(f"there is no sweep for {release}")
    return release


def find_repo(package: str) -> Repo:
    """Import a package, and give its sweep."""
    release = find_release(package)
    repo: Repo = resolve_name(f"{__name__}.{_REPOS[package, release.repo.generation or 0]}")(release)
    return repo
