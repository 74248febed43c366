"""Attention, feed-forward and patch layers, and the transformer blocks assembled from them."""

from mmfoundation.cnn.bricks.activation import build_activation_layer
from mmfoundation.cnn.bricks.drop import build_dropout
from mmfoundation.cnn.bricks.norm import build_norm_layer
from mmfoundation.cnn.bricks.padding import AdaptivePadding
from mmfoundation.cnn.bricks.registry import (
    ATTENTION,
    FEEDFORWARD_NETWORK,
    POSITIONAL_ENCODING,
    TRANSFORMER_LAYER,
    TRANSFORMER_LAYER_SEQUENCE,
)
from mmfoundation.cnn.bricks.transformer.attention import MultiheadAttention
from mmfoundation.cnn.bricks.transformer.builder import (
    build_attention,
    build_feedforward_network,
    build_positional_encoding,
    build_transformer_layer,
    build_transformer_layer_sequence,
)
from mmfoundation.cnn.bricks.transformer.ffn import FFN
from mmfoundation.cnn.bricks.transformer.layers import BaseTransformerLayer, TransformerLayerSequence
from mmfoundation.cnn.bricks.transformer.patches import PatchEmbed, PatchMerging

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
