"""The release of mmcv that we report, since downstream repos assert on it as they are imported."""

import inspect
import linecache
import os
import re
from importlib.util import find_spec
from typing import Any

from packaging.version import InvalidVersion, Version

__all__ = ["__version__", "parse_version_info", "version_info"]  # noqa: F822

_VARIABLE = "MMFOUNDATION_MMCV_VERSION"
_FIRST = "1.7.0"  # the last that mmpose 0.29 accepts
_SECOND = "2.1.0"  # the last that mmdet 3.3 accepts
_EARLY_SECOND = "2.0.1"  # for repos that stop short of 2.1, as mmdet 3.0 and mmyolo do
_OLDEST = "mmcv_minimum_version", "MMCV_MIN"
_NEWEST = "mmcv_maximum_version", "MMCV_MAX"

_in_use: str | None = None  # _FIRST or _SECOND, for the repo that asked last


def parse_version_info(version_str: str, length: int = 4) -> tuple[int | str, ...]:
    """`length` release numbers, then the pre- or post-release: "2.0rc1" gives (2, 0, 0, 0, "rc", 1)."""
    version = Version(version_str)
    stage = version.pre or (("post", version.post) if version.post is not None else (0, 0))
    return (*(version.release + (0,) * length)[:length], *stage)


def _callers_names() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _stops_short_of_newest(file: str | None) -> bool:
    """Whether a module's assert compares its newest version with `<`, where most use `<=`."""
    text = "".join(linecache.getlines(file or ""))
    return bool(re.search(r"<\s*[\w.]*\(?\s*mmcv_max|mmcv_max\w*\s*\)?\s*>(?!=)", text, re.IGNORECASE))


def _just_below(version: str) -> str:
    major, minor, patch = (*Version(version).release, 0, 0)[:3]
    return f"{major}.{minor}.{patch - 1}" if patch else f"{major}.{minor - 1}.99" if minor else _FIRST


def _choose() -> str:
    """A version in the range that the calling module states, as the repos' `__init__.py` files do."""
    global _in_use
    names = _callers_names()
    oldest, newest = (next(filter(None, map(names.get, ways)), None) for ways in (_OLDEST, _NEWEST))
    if oldest and Version(oldest).major >= 2:
        _in_use = _SECOND
        return _EARLY_SECOND if newest and Version(newest) <= Version(_SECOND) else _SECOND
    if oldest or newest:
        _in_use = _FIRST
        if newest and _stops_short_of_newest(names.get("__file__")):
            newest = _just_below(newest)
        return max(min(_FIRST, newest or _FIRST, key=Version), oldest or "0", key=Version)
    return _in_use or (_SECOND if find_spec("mmengine") else _FIRST)


def __getattr__(name: str) -> Any:
    if name not in ("__version__", "version_info"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    version = _CHOSEN or _choose()
    return version if name == "__version__" else parse_version_info(version)[:3]


_CHOSEN = os.environ.get(_VARIABLE, "").strip()
try:
    Version(_CHOSEN or _FIRST)
except InvalidVersion:
    raise ValueError(f"{_VARIABLE} must be a version such as {_FIRST}, got {_CHOSEN!r}") from None
