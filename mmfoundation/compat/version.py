"""The release of mmcv that we report, since downstream repos assert on it as they are imported."""

import inspect
import os

from packaging.version import InvalidVersion, Version

__all__ = ["__version__", "parse_version_info", "version_info"]  # noqa: F822

_VARIABLE = "MMFOUNDATION_MMCV_VERSION"
_DEFAULT = "1.7.0"  # the last that mmpose 0.29 accepts


def parse_version_info(version_str: str, length: int = 4) -> tuple[int | str, ...]:
    """`length` release numbers, then the pre- or post-release: "2.0rc1" gives (2, 0, 0, 0, "rc", 1)."""
    version = Version(version_str)
    stage = version.pre or (("post", version.post) if version.post is not None else (0, 0))
    return (*(version.release + (0,) * length)[:length], *stage)


def _callers_maximum() -> str | None:
    """The newest mmcv that the calling module accepts, if it says so as the repos' `__init__.py` files do.

    The assert cannot be repaired: it is in the very module that first imports mmcv.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals.get("mmcv_maximum_version") if frame else None


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _CHOSEN or min(_DEFAULT, _callers_maximum() or _DEFAULT, key=Version)


_CHOSEN = os.environ.get(_VARIABLE, "").strip()
try:
    version_info = parse_version_info(_CHOSEN or _DEFAULT)[:3]
except InvalidVersion:
    raise ValueError(f"{_VARIABLE} must be a version such as {_DEFAULT}, got {_CHOSEN!r}") from None
