"""Whether a config's model builds, and whether the other things that it names are registered."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mmfoundation.compat import models

__all__ = ["checks_of"]

#: The parts of a config in which every `type` is a name in a registry.
_REGISTERED = [
    "dataset",
    "pipeline",
    "transforms",
    "train",
    "val",
    "test",
    "custom_hooks",
    "hooks",
    "runner",
    "optimizer_config",
]


def checks_of(file: str) -> Iterator[Callable[[], object]]:
    """Read a config, and give a function for each thing about it that may fail."""
    config = models.read_config(file)
    if "model" in config:
        yield partial(models.build_model, config)
    parts = [part.get(key) for part in models.dicts_in(dict(config, model=None)) for key in _REGISTERED]
    entries = [entry for part in parts for entry in (part if isinstance(part, list | tuple) else [part])]
    of_others = [inner for entry in entries if _is_albumentations(entry) for inner in models.dicts_in(entry)]
    names = [entry.get("type") for entry in entries if isinstance(entry, dict) and entry not in of_others]
    for name in dict.fromkeys(name for name in names if isinstance(name, str)):
        yield partial(models.registry_of, name, config)


def _is_albumentations(entry: Any) -> bool:
    return isinstance(entry, dict) and "Albu" in str(entry.get("type"))
