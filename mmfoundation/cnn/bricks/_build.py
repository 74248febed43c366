"""What the layer builders share. Unlike `build_from_cfg`, they pass positional arguments on."""

from collections.abc import Mapping
from typing import Any

from mmfoundation.registry import Registry
from mmfoundation.utils.errors import add_note

__all__ = ["IntPair", "LayerConfig", "build_layer", "find_layer", "numbered"]

LayerConfig = Mapping[str, Any]
IntPair = int | tuple[int, int]


def find_layer(cfg: LayerConfig, registry: Registry) -> Any:
    """Return the class or function that `cfg["type"]` is or names."""
    if not isinstance(cfg, Mapping):
        raise TypeError(f"a {registry.name} config must be a dict with a 'type', got {cfg!r}")
    if "type" not in cfg:
        raise KeyError(f"a {registry.name} config needs a 'type', got {cfg}")
    factory = cfg["type"] if callable(cfg["type"]) else registry.get(cfg["type"])
    if factory is None:
        raise KeyError(registry._explain_miss(cfg["type"]))
    return factory


def build_layer(cfg: LayerConfig, registry: Registry, /, *args: Any, **kwargs: Any) -> Any:
    """Call what `cfg["type"]` names with the given arguments and the rest of `cfg`."""
    factory = find_layer(cfg, registry)
    options = {key: value for key, value in cfg.items() if key != "type"}
    try:
        return factory(*args, **kwargs, **options)
    except Exception as error:
        add_note(error, f"while building the {registry.name} {dict(cfg)}")
        raise


def numbered(abbreviation: str, postfix: int | str) -> str:
    """Return the attribute name for a layer, which ends up in state-dict keys."""
    if not isinstance(postfix, int | str):
        raise TypeError(f"postfix must be an int or a str, got {postfix!r}")
    return f"{abbreviation}{postfix}"
