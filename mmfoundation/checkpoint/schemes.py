"""Choose how to fetch a checkpoint from the way its name starts."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from mmfoundation.checkpoint import zoo
from mmfoundation.checkpoint.download import cached_path, read_url
from mmfoundation.checkpoint.files import read_file
from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.checkpoint.state_dict import submodule_weights
from mmfoundation.fileio import FileClient
from mmfoundation.utils import StrPath, print_log

__all__ = ["CheckpointLoader"]

Loader = Callable[[str, MapLocation], Any]


class CheckpointLoader:
    """The table of places that checkpoints can be read from."""

    _schemes: ClassVar[dict[str, Loader]] = {}

    @classmethod
    def register_scheme(
        cls, prefixes: str | Sequence[str], loader: Loader | None = None, force: bool = False
    ) -> Callable[..., Any]:
        """Have `loader(filename, map_location)` read the names that start with one of `prefixes`.

        Args:
            prefixes: Regular expressions. Where several match a name, the longest match wins.
            loader: Returns the checkpoint. Leave it out to use this method as a decorator.
            force: Replace the loader of a prefix that already has one.
        """
        patterns = [prefixes] if isinstance(prefixes, str) else list(prefixes)
        for pattern in patterns:
            re.compile(pattern)  # a wrong one would otherwise break every later load

        def register(loader: Loader) -> Loader:
            if not force and (taken := [pattern for pattern in patterns if pattern in cls._schemes]):
                raise KeyError(f"{taken[0]!r} already has a checkpoint loader; replace it with force=True")
            cls._schemes.update(dict.fromkeys(patterns, loader))
            return loader

        return register if loader is None else register(loader)

    @classmethod
    def load_checkpoint(
        cls, filename: StrPath, map_location: MapLocation = None, logger: logging.Logger | str | None = None
    ) -> Any:
        """Read a checkpoint with the loader of its scheme. See `read_checkpoint`."""
        name = os.fspath(filename)
        matches = [match for pattern in cls._schemes if (match := re.match(pattern, name))]
        loader = cls._schemes[max(matches, key=lambda match: match.end()).re.pattern]
        print_log(f"Loading checkpoint {name}", logger)
        return loader(name, map_location)


@CheckpointLoader.register_scheme("")
def _load_from_storage(filename: str, map_location: MapLocation = None) -> Any:
    if "://" not in filename:
        return read_file(filename, map_location)
    with FileClient.infer_client(uri=filename).get_local_path(filename) as path:
        return read_file(path, map_location)


@CheckpointLoader.register_scheme(["http://", "https://"])
def _load_from_web(url: str, map_location: MapLocation = None) -> Any:
    return read_url(url, map_location, cached_path(url))


@CheckpointLoader.register_scheme(["torchvision://", "modelzoo://", "open-mmlab://", "openmmlab://"])
def _load_by_name(filename: str, map_location: MapLocation = None) -> Any:
    place = zoo.locate(filename)
    if not place.startswith(("http://", "https://")):
        return _load_from_storage(place, map_location)
    # torchvision checks the hashes in its own names. Nothing vouches for those that we list.
    return read_url(place, map_location, cached_path(place), check_hash=not zoo.is_listed(place))


@CheckpointLoader.register_scheme("mmcls://")
def _load_classifier_backbone(filename: str, map_location: MapLocation = None) -> Any:
    checkpoint = _load_by_name(filename, map_location)
    return {"state_dict": submodule_weights(checkpoint.get("state_dict", checkpoint), "backbone")}
