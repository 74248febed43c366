"""Layers that a config can name, and the functions that build them."""

from mmfoundation.cnn.bricks import transformer
from mmfoundation.cnn.bricks.activation import HSigmoid, HSwish, Swish, build_activation_layer
from mmfoundation.cnn.bricks.context_block import ContextBlock
from mmfoundation.cnn.bricks.conv import build_conv_layer
from mmfoundation.cnn.bricks.conv2d_adaptive_padding import Conv2dAdaptivePadding
from mmfoundation.cnn.bricks.conv_module import ConvModule
from mmfoundation.cnn.bricks.conv_ws import ConvAWS2d, ConvWS2d, conv_ws_2d
from mmfoundation.cnn.bricks.depthwise_separable_conv_module import DepthwiseSeparableConvModule
from mmfoundation.cnn.bricks.drop import Dropout, DropPath, build_dropout
from mmfoundation.cnn.bricks.generalized_attention import GeneralizedAttention
from mmfoundation.cnn.bricks.non_local import NonLocal1d, NonLocal2d, NonLocal3d
from mmfoundation.cnn.bricks.norm import build_norm_layer, is_norm
from mmfoundation.cnn.bricks.padding import build_padding_layer
from mmfoundation.cnn.bricks.plugin import build_plugin_layer
from mmfoundation.cnn.bricks.registry import (
    ACTIVATION_LAYERS,
    CONV_LAYERS,
    DROPOUT_LAYERS,
    NORM_LAYERS,
    PADDING_LAYERS,
    PLUGIN_LAYERS,
    UPSAMPLE_LAYERS,
)
from mmfoundation.cnn.bricks.scale import LayerScale, Scale
from mmfoundation.cnn.bricks.upsample import build_upsample_layer

__all__ = [
    "ACTIVATION_LAYERS",
    "CONV_LAYERS",
    "DROPOUT_LAYERS",
    "NORM_LAYERS",
    "PADDING_LAYERS",
    "PLUGIN_LAYERS",
    "UPSAMPLE_LAYERS",
    "ContextBlock",
    "Conv2dAdaptivePadding",
    "ConvAWS2d",
    "ConvModule",
    "ConvWS2d",
    "DepthwiseSeparableConvModule",
    "DropPath",
    "Dropout",
    "GeneralizedAttention",
    "HSigmoid",
    "HSwish",
    "LayerScale",
    "NonLocal1d",
    "NonLocal2d",
    "NonLocal3d",
    "Scale",
    "Swish",
    "build_activation_layer",
    "build_conv_layer",
    "build_dropout",
    "build_norm_layer",
    "build_padding_layer",
    "build_plugin_layer",
    "build_upsample_layer",
    "conv_ws_2d",
    "is_norm",
    "transformer",
]
