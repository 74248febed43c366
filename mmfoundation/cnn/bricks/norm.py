"""Normalisation layers by config."""

from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from mmfoundation.cnn.bricks._build import LayerConfig, build_layer, find_layer, numbered
from mmfoundation.cnn.bricks.registry import NORM_LAYERS

__all__ = ["build_norm_layer", "is_norm"]

NORM_LAYERS.register_module("BN1d", module=nn.BatchNorm1d)
NORM_LAYERS.register_module(["BN2d", "BN"], module=nn.BatchNorm2d)
NORM_LAYERS.register_module("BN3d", module=nn.BatchNorm3d)
NORM_LAYERS.register_module("SyncBN", module=nn.SyncBatchNorm)
NORM_LAYERS.register_module("GN", module=nn.GroupNorm)
NORM_LAYERS.register_module("LN", module=nn.LayerNorm)
NORM_LAYERS.register_module("IN1d", module=nn.InstanceNorm1d)
NORM_LAYERS.register_module(["IN2d", "IN"], module=nn.InstanceNorm2d)
NORM_LAYERS.register_module("IN3d", module=nn.InstanceNorm3d)

_FAMILIES = {"batch": _BatchNorm, "group": nn.GroupNorm, "layer": nn.LayerNorm, "instance": _InstanceNorm}


def build_norm_layer(cfg: LayerConfig, num_features: int, postfix: int | str = "") -> tuple[str, nn.Module]:
    """Build a normalisation layer.

    Args:
        cfg: Its type and arguments. `eps` defaults to 1e-5, and `requires_grad=False` freezes it.
        num_features: The number of channels.
        postfix: Appended to the name.

    Returns:
        A name to register it under, and the layer. The name starts with the class's `_abbr_` if it has one,
        or else with "bn", "gn", "ln" or "in" for its family, or "norm_layer".
    """
    factory = find_layer(cfg, NORM_LAYERS)
    name = numbered(_abbreviate(factory), postfix)
    options = {"eps": 1e-5, **cfg}
    trainable = options.pop("requires_grad", True)
    if factory.__init__ is nn.GroupNorm.__init__:  # Its first argument is the number of groups.
        layer = build_layer(options, NORM_LAYERS, num_channels=num_features)
    else:
        layer = build_layer(options, NORM_LAYERS, num_features)
    return name, layer.requires_grad_(trainable)


def _is_subclass(factory: Any, base: type) -> bool:
    return isinstance(factory, type) and issubclass(factory, base)


def _abbreviate(factory: Any) -> str:
    if hasattr(factory, "_abbr_"):
        return factory._abbr_
    families = [family for family, base in _FAMILIES.items() if _is_subclass(factory, base)]
    families += [family for family in _FAMILIES if family in getattr(factory, "__name__", "").lower()]
    return f"{families[0][0]}n" if families else "norm_layer"


def is_norm(layer: nn.Module, exclude: type | tuple[type, ...] | None = None) -> bool:
    """Whether `layer` is a batch, group, layer or instance norm, and of no class in `exclude`."""
    excluded = () if exclude is None else exclude if isinstance(exclude, tuple) else (exclude,)
    if not all(isinstance(kind, type) for kind in excluded):
        raise TypeError(f"exclude must be a class or a tuple of classes, got {exclude!r}")
    return isinstance(layer, tuple(_FAMILIES.values())) and not isinstance(layer, excluded)
