"""Blocks that a config inserts into a backbone."""

import re
from typing import Any

from torch import nn

from mmfoundation.cnn.bricks._build import LayerConfig, build_layer, find_layer, numbered
from mmfoundation.cnn.bricks.registry import PLUGIN_LAYERS

__all__ = ["build_plugin_layer"]

_WORD_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def build_plugin_layer(cfg: LayerConfig, postfix: int | str = "", **kwargs: Any) -> tuple[str, nn.Module]:
    """Build a plugin from `cfg` and `kwargs`.

    Returns:
        A name to register it under, and the layer. The name is the class's `_abbr_`, or else its own name
        in snake case, followed by `postfix`.
    """
    name = numbered(_abbreviate(find_layer(cfg, PLUGIN_LAYERS)), postfix)
    return name, build_layer(cfg, PLUGIN_LAYERS, **kwargs)


def _abbreviate(factory: Any) -> str:
    return getattr(factory, "_abbr_", None) or _WORD_BOUNDARY.sub("_", factory.__name__).lower()
