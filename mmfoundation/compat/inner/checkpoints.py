"""The parts of mmcv's checkpoint loading, from which forks put together loaders of their own.

Like all our loaders, these run no code from a file.
"""

from collections.abc import Mapping, MutableMapping
from typing import Any

from torch import nn

from mmfoundation.checkpoint import zoo
from mmfoundation.checkpoint.files import read_file
from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.checkpoint.schemes import _load_by_name, _load_classifier_backbone
from mmfoundation.checkpoint.state_dict import submodule_weights
from mmfoundation.compat.model_zoo import load_url
from mmfoundation.utils import StrPath

__all__ = [
    "DEFAULT_CACHE_DIR",
    "ENV_MMCV_HOME",
    "ENV_XDG_CACHE_HOME",
    "_get_mmcv_home",
    "_process_mmcls_checkpoint",
    "_save_to_state_dict",
    "get_deprecated_model_names",
    "get_external_models",
    "get_mmcls_models",
    "get_torchvision_models",
    "load_from_http",
    "load_from_local",
    "load_from_mmcls",
    "load_from_openmmlab",
    "load_from_torchvision",
    "load_url",
    "load_url_dist",
]

ENV_MMCV_HOME, ENV_XDG_CACHE_HOME, DEFAULT_CACHE_DIR = "MMCV_HOME", "XDG_CACHE_HOME", "~/.cache"

load_from_torchvision = load_from_openmmlab = _load_by_name
load_from_mmcls = _load_classifier_backbone
load_url_dist = load_url  # Of the ranks that ask for a file at once, only one downloads it.


def load_from_local(filename: StrPath, map_location: MapLocation = None) -> Any:
    return read_file(filename, map_location)


def load_from_http(filename: str, map_location: MapLocation = None, model_dir: StrPath | None = None) -> Any:
    return load_url(filename, model_dir, map_location)


def get_torchvision_models() -> dict[str, str]:
    """The URL of each name under torchvision://."""
    return zoo._torchvision_urls() | zoo.listed_urls("torchvision")


def get_external_models() -> dict[str, str]:
    """The URL or path of each name under open-mmlab://, the user's own included."""
    return zoo.listed_urls("open-mmlab") | zoo._overrides()


def get_mmcls_models() -> dict[str, str]:
    """The URL of each name under mmcls://."""
    return zoo.listed_urls("mmcls")


def get_deprecated_model_names() -> dict[str, str]:
    """What former names under open-mmlab:// became."""
    return dict(zoo.FORMER_NAMES)


def _get_mmcv_home() -> str:
    """The folder of the user's own names and weights, made if it is missing."""
    home = zoo._home()
    home.mkdir(parents=True, exist_ok=True)
    return str(home)


def _process_mmcls_checkpoint(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """A classifier's checkpoint, cut down to its backbone's."""
    return {"state_dict": submodule_weights(checkpoint.get("state_dict", checkpoint), "backbone")}


def _save_to_state_dict(
    module: nn.Module, destination: MutableMapping[str, Any], prefix: str, keep_vars: bool
) -> None:
    """Add the module's own parameters and buffers, without its children's."""
    nn.Module._save_to_state_dict(module, destination, prefix, keep_vars)
