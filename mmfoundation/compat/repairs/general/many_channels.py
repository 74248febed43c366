"""Heatmaps and scores with a channel for each joint or class. OpenCV 4 took 512 channels, and 5 takes 128."""

import ast
import re
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]

_HELPER = "mmfoundation.compat.runtime.channels:any_channels"
_FUNCTIONS = "resize", "warpAffine", "warpPerspective", "remap"
_PICTURE = re.compile(r"img|image|frame|\bim\b", re.IGNORECASE)


def _find(source: Source) -> Iterator[Edit]:
    for call in source.tree.calls(*(f"cv2.{name}" for name in _FUNCTIONS)):
        if call.args and not _PICTURE.search(ast.unparse(call.args[0])):
            yield source.call_on(call.func, _HELPER)


REPAIRS = [
    Repair(
        "OpenCV 5 takes at most 128 channels",
        re.compile(rf"cv2?\.(?:{'|'.join(_FUNCTIONS)})\(").search,
        _find,
    )
]
