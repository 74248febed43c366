"""What the repaired mmengine calls in place of `torch.load` and torch.hub."""

from argparse import Namespace
from typing import IO, Any

from mmengine.logging import HistoryBuffer

from mmfoundation.checkpoint.files import read_file
from mmfoundation.checkpoint.pth_format import MapLocation, read_pth
from mmfoundation.compat.model_zoo import load_url

__all__ = ["fetch_safely", "load_safely"]


def load_safely(file: str | IO[bytes], map_location: MapLocation = None) -> Any:
    """Read a checkpoint without running its code."""
    read = read_file(file, map_location) if isinstance(file, str) else read_pth(file, map_location)
    return _with_histories(read)


def fetch_safely(url: str, **options: Any) -> Any:
    """The same from the web, with the options of `load_url`."""
    return _with_histories(load_url(url, **options))


def _with_histories(checkpoint: Any) -> Any:
    """Rebuild the logged histories that a resume needs."""
    hub = checkpoint.get("message_hub") if isinstance(checkpoint, dict) else None
    histories = hub.get("log_scalars", {}) if isinstance(hub, dict) else {}
    for name, stored in histories.items():
        if isinstance(stored, Namespace):
            histories[name] = HistoryBuffer(stored._log_history, stored._count_history, stored.max_length)
    return checkpoint
