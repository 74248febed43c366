"""Find published weights by name, as in torchvision://resnet50."""

import difflib
import functools
import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from mmfoundation import fileio

__all__ = ["FORMER_NAMES", "is_listed", "listed_urls", "locate"]

_SPELLINGS = {"modelzoo": "torchvision", "openmmlab": "open-mmlab"}

#: What four of open-mmlab's names became.
FORMER_NAMES = {
    f"resnet{depth}_{style}": f"{origin}/resnet{depth}_{style}"
    for depth in (50, 101)
    for style, origin in [("caffe", "detectron"), ("caffe_bgr", "detectron2")]
}


def locate(filename: str) -> str:
    """The URL or local path that a name such as "open-mmlab://resnest50" stands for."""
    scheme, _, name = filename.partition("://")
    scheme = _SPELLINGS.get(scheme, scheme)
    places = listed_urls(scheme)
    if scheme == "torchvision":
        name = name.lower().replace("_weights", "")
        places = _torchvision_urls() | places
    elif scheme == "open-mmlab":
        places |= _overrides()
        if name in FORMER_NAMES:
            name = FORMER_NAMES[name]
            warnings.warn(f"{filename} is now called {scheme}://{name}", DeprecationWarning, stacklevel=2)
    if name not in places:
        nearest = ", ".join(difflib.get_close_matches(name, places, cutoff=0))
        raise KeyError(f"{filename} names no published weights; the nearest names are {nearest}")
    return places[name]


def listed_urls(scheme: str) -> dict[str, str]:
    """The URL of each name that zoo.yaml has for `scheme`."""
    folders = _table()[scheme].items()
    return {name: f"{folder}/{file}.pth" for folder, files in folders for name, file in files.items()}


def is_listed(url: str) -> bool:
    """Whether zoo.yaml has a file of this name, on whichever server."""
    ending = f"/{url.rpartition('/')[2]}"
    return any(listed.endswith(ending) for scheme in _table() for listed in listed_urls(scheme).values())


@functools.cache
def _table() -> dict[str, dict[str, dict[str, str]]]:
    return fileio.load(Path(__file__).with_suffix(".yaml"))


def _torchvision_urls() -> dict[str, str]:
    from torchvision import models  # takes a second

    urls = {}
    for model in models.list_models(models):
        for variant, weights in models.get_model_weights(model).__members__.items():
            urls[f"{model}.{variant.lower()}"] = weights.url
            if variant == "IMAGENET1K_V1":  # not DEFAULT: configs were tuned on the first weights
                urls[model] = weights.url
    return urls


def _home() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mmcv")
    return Path(os.path.expanduser(os.environ.get("MMCV_HOME") or default))


def _overrides() -> dict[str, str]:
    """The user's own names for open-mmlab://."""
    home = _home()
    file = home / "open_mmlab.json"
    if not os.path.exists(file):
        return {}
    places = fileio.load(file)
    if not isinstance(places, Mapping) or not all(isinstance(place, str) for place in places.values()):
        raise ValueError(f"{file} must hold an object that gives a URL or a path for each name")
    return {name: place if "://" in place else str(home / place) for name, place in places.items()}
