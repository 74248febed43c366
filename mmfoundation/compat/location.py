"""Find out what `import mmcv` would import."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

__all__ = ["MmcvLocation", "locate_mmcv"]


class MmcvLocation(NamedTuple):
    """The file or package folder that the name `mmcv` leads to, and whether that is mmfoundation's."""

    path: Path
    is_ours: bool


def locate_mmcv() -> MmcvLocation | None:
    """Where `import mmcv` would go, or None if it would fail. Nothing is imported."""
    spec = find_spec("mmcv")
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return MmcvLocation(Path(next(iter(spec.submodule_search_locations))), is_ours=False)
    path = Path(spec.origin or "")
    return MmcvLocation(path, is_ours=path.is_file() and b"mmfoundation.compat" in path.read_bytes())
