"""What repaired code calls in place of `torch.load` and torch.hub. Neither runs the code in a file."""

import os
from argparse import Namespace
from importlib.util import find_spec
from typing import IO, Any

import torch

from mmfoundation.checkpoint.files import read_file
from mmfoundation.checkpoint.pth_format import MapLocation, read_pth
from mmfoundation.compat.model_zoo import load_url
from mmfoundation.utils import StrPath

__all__ = ["fetch", "load"]


def load(f: StrPath | IO[bytes], map_location: MapLocation = None, *args: Any, **options: Any) -> Any:
    """`torch.load`, which also builds numpy's values, configs and mmengine's logged histories."""
    is_path = isinstance(f, str | os.PathLike)
    if args or options.keys() & {"pickle_module", "weights_only"} or not (is_path or f.tell() == 0):  # type: ignore[union-attr]
        return torch.load(f, map_location, *args, **options)  # The caller has chosen how to read it.
    if isinstance(f, str | os.PathLike):
        return _with_histories(read_file(f, map_location))
    return _with_histories(read_pth(f, map_location or (None if torch.cuda.is_available() else "cpu")))


def fetch(url: str, **options: Any) -> Any:
    """The same from the web, with the options of `load_url`."""
    return _with_histories(load_url(url, **options))


def _with_histories(checkpoint: Any) -> Any:
    """Rebuild the logged histories that a resume under mmengine needs."""
    hub = checkpoint.get("message_hub") if isinstance(checkpoint, dict) else None
    if isinstance(hub, dict) and find_spec("mmengine"):
        from mmengine.logging import HistoryBuffer

        histories = hub.get("log_scalars", {})
        for name, stored in histories.items():
            if isinstance(stored, Namespace):
                histories[name] = HistoryBuffer(stored._log_history, stored._count_history, stored.max_length)
    return checkpoint
