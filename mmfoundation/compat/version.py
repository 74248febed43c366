"""The release of mmcv that we report, since downstream repos assert on it as they are imported."""

import os

from packaging.version import InvalidVersion, Version

__all__ = ["__version__", "parse_version_info", "version_info"]

_VARIABLE = "MMFOUNDATION_MMCV_VERSION"
_DEFAULT = "1.7.0"  # the last that mmpose 0.29 accepts


def parse_version_info(version_str: str, length: int = 4) -> tuple[int | str, ...]:
    """`length` release numbers, then the pre- or post-release: "2.0rc1" gives (2, 0, 0, 0, "rc", 1)."""
    version = Version(version_str)
    stage = version.pre or (("post", version.post) if version.post is not None else (0, 0))
    return (*(version.release + (0,) * length)[:length], *stage)


__version__ = os.environ.get(_VARIABLE, "").strip() or _DEFAULT
try:
    version_info = parse_version_info(__version__)[:3]
except InvalidVersion:
    raise ValueError(f"{_VARIABLE} must be a version such as {_DEFAULT}, got {__version__!r}") from None
