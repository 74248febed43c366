"""Builders for the parts of a transformer. `default_args` fills the keys that `cfg` lacks."""

from typing import Any

from mmfoundation.cnn.bricks import registry
from mmfoundation.cnn.bricks._build import LayerConfig

__all__ = [
    "build_attention",
    "build_feedforward_network",
    "build_positional_encoding",
    "build_transformer_layer",
    "build_transformer_layer_sequence",
]


def build_attention(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build an attention layer."""
    return registry.ATTENTION.build(cfg, default_args=default_args)


def build_feedforward_network(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build a feed-forward network."""
    return registry.FEEDFORWARD_NETWORK.build(cfg, default_args=default_args)


def build_positional_encoding(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build a positional encoding."""
    return registry.POSITIONAL_ENCODING.build(cfg, default_args=default_args)


def build_transformer_layer(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build one transformer layer."""
    return registry.TRANSFORMER_LAYER.build(cfg, default_args=default_args)


def build_transformer_layer_sequence(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build a stack of transformer layers."""
    return registry.TRANSFORMER_LAYER_SEQUENCE.build(cfg, default_args=default_args)
