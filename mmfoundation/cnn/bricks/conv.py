"""Convolutions by config."""

from typing import Any

from torch import nn

from mmfoundation.cnn.bricks._build import LayerConfig, build_layer
from mmfoundation.cnn.bricks.registry import CONV_LAYERS

__all__ = ["build_conv_layer"]

CONV_LAYERS.register_module("Conv1d", module=nn.Conv1d)
CONV_LAYERS.register_module(["Conv2d", "Conv"], module=nn.Conv2d)
CONV_LAYERS.register_module("Conv3d", module=nn.Conv3d)
CONV_LAYERS.register_module(["ConvTranspose2d", "deconv"], module=nn.ConvTranspose2d)
CONV_LAYERS.register_module(["ConvTranspose3d", "deconv3d"], module=nn.ConvTranspose3d)


def build_conv_layer(cfg: LayerConfig | None, *args: Any, **kwargs: Any) -> Any:
    """Build a convolution from `cfg` and the other arguments. None stands for `nn.Conv2d`."""
    return build_layer(dict(type="Conv2d") if cfg is None else cfg, CONV_LAYERS, *args, **kwargs)
