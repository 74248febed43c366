"""Small steps of building, naming and fusing layers."""

from typing import Any

from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from mmfoundation.cnn.bricks import norm, plugin

__all__ = ["fuse_pair", "norm_abbreviation", "plugin_abbreviation", "resnet_conv3x3", "vgg_conv3x3"]


def resnet_conv3x3(in_planes: int, out_planes: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, bias=False)


def vgg_conv3x3(in_planes: int, out_planes: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_planes, out_planes, 3, 1, dilation, dilation)


def norm_abbreviation(class_type: type) -> str:
    """How `build_norm_layer` begins the name of such a layer."""
    return norm._abbreviate(_checked(class_type))


def plugin_abbreviation(class_type: type) -> str:
    """How `build_plugin_layer` begins the name of such a layer."""
    return plugin._abbreviate(_checked(class_type))


def fuse_pair(conv: Any, bn: Any) -> nn.Module:
    """Fold the batch norm into the convolution, in place, and return that."""
    statistics = bn.running_mean, bn.running_var, bn.eps
    conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics, bn.weight, bn.bias)
    return conv


def _checked(class_type: type) -> type:
    if not isinstance(class_type, type):
        raise TypeError(f"class_type must be a class, got {class_type!r}")
    return class_type
