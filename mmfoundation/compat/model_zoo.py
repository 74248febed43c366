"""What mmcv offers for fetching weights: `load_url`, and the tables that forks read from its folder."""

import functools
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmfoundation import fileio
from mmfoundation.checkpoint import zoo
from mmfoundation.checkpoint.download import cached_path, read_url
from mmfoundation.checkpoint.pth_format import MapLocation, trusting
from mmfoundation.utils import StrPath

__all__ = ["load_url", "package_folder"]


def load_url(
    url: str,
    model_dir: StrPath | None = None,
    map_location: MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`read_checkpoint`, with the arguments of `torch.hub.load_state_dict_from_url`."""
    path = cached_path(url, model_dir)
    if file_name:
        path = path.parent / file_name
    with trusting(not weights_only):
        return read_url(url, map_location, path, check_hash=check_hash, progress=progress)


@functools.cache
def package_folder() -> TemporaryDirectory:
    """A folder that has mmcv's model_zoo/*.json, and lasts as long as the process."""
    folder = TemporaryDirectory(prefix="mmcv-")
    tables = {
        "open_mmlab": zoo.listed_urls("open-mmlab"),
        "mmcls": zoo.listed_urls("mmcls"),
        "deprecated": zoo.FORMER_NAMES,
    }
    for name, table in tables.items():
        fileio.dump(table, Path(folder.name, "model_zoo", f"{name}.json"))
    return folder
