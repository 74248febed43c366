"""The package in which Swin and its many descendants keep their changed copies of mmcv's files."""

import functools
from collections.abc import Callable
from typing import Any

from mmfoundation.compat.repairs.repair import wrap
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "by_our_reader"]


def by_our_reader(copied: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(copied)
    def _load_checkpoint(filename: str, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        from mmfoundation.checkpoint import read_checkpoint

        return read_checkpoint(filename, map_location)

    return _load_checkpoint


_LOADER = wrap(
    "its copy of mmcv's loader needs mmcv's files and an old torchvision", "_load_checkpoint", by_our_reader
)

RECORDS = [Repo(None, "", 1, repairs=(Own("checkpoint.py", _LOADER, matches=0),))]  # Not every fork has one.
