"""The root of every package's registry of models."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmfoundation.cnn.base_module import Sequential
from mmfoundation.registry import Registry, build_from_cfg

__all__ = ["MODELS", "build_model_from_cfg"]


def build_model_from_cfg(
    cfg: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    registry: Registry,
    default_args: Mapping[str, Any] | None = None,
) -> Any:
    """Build a module from a config, or a `Sequential` from a list of them."""
    if isinstance(cfg, list | tuple):
        return Sequential(*(build_from_cfg(item, registry, default_args) for item in cfg))
    return build_from_cfg(cfg, registry, default_args)  # type: ignore[arg-type]


MODELS = Registry("model", build_model_from_cfg)
MODELS.register_lazy("HFBackbone", "mmfoundation.cnn.hf.backbone:HFBackbone")
