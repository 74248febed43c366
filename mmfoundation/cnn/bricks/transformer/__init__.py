"""Attention, feed-forward and patch layers, and the transformer blocks assembled from them."""

from ..activation import build_activation_layer
from ..drop import build_dropout
from ..norm import build_norm_layer
from ..padding import AdaptivePadding
from ..registry import (
    ATTENTION,
    FEEDFORWARD_NETWORK,
    POSITIONAL_ENCODING,
    TRANSFORMER_LAYER,
    TRANSFORMER_LAYER_SEQUENCE,
)
from .attention import MultiheadAttention
from .builder import (
    build_attention,
    build_feedforward_network,
    build_positional_encoding,
    build_transformer_layer,
    build_transformer_layer_sequence,
)
from .ffn import FFN
from .layers import BaseTransformerLayer, TransformerLayerSequence
from .patches import PatchEmbed, PatchMerging

__all__ = [
    "ATTENTION",
    "FEEDFORWARD_NETWORK",
    "FFN",
    "POSITIONAL_ENCODING",
    "TRANSFORMER_LAYER",
    "TRANSFORMER_LAYER_SEQUENCE",
    "AdaptivePadding",
    "BaseTransformerLayer",
    "MultiheadAttention",
    "PatchEmbed",
    "PatchMerging",
    "TransformerLayerSequence",
    "build_activation_layer",
    "build_attention",
    "build_dropout",
    "build_feedforward_network",
    "build_norm_layer",
    "build_positional_encoding",
    "build_transformer_layer",
    "build_transformer_layer_sequence",
]
