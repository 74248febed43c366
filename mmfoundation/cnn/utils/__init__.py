"""Tools that act on whole models."""

from mmfoundation.cnn.utils.flops_counter import get_model_complexity_info
from mmfoundation.cnn.utils.fusion import fuse_conv_bn
from mmfoundation.cnn.utils.sync_bn import revert_sync_batchnorm
from mmfoundation.cnn.utils.weight_init import (
    INITIALIZERS,
    Caffe2XavierInit,
    ConstantInit,
    KaimingInit,
    NormalInit,
    PretrainedInit,
    TruncNormalInit,
    UniformInit,
    XavierInit,
    bias_init_with_prob,
    caffe2_xavier_init,
    constant_init,
    initialize,
    kaiming_init,
    normal_init,
    trunc_normal_init,
    uniform_init,
    xavier_init,
)

__all__ = [
    "INITIALIZERS",
    "Caffe2XavierInit",
    "ConstantInit",
    "KaimingInit",
    "NormalInit",
    "PretrainedInit",
    "TruncNormalInit",
    "UniformInit",
    "XavierInit",
    "bias_init_with_prob",
    "caffe2_xavier_init",
    "constant_init",
    "fuse_conv_bn",
    "get_model_complexity_info",
    "initialize",
    "kaiming_init",
    "normal_init",
    "revert_sync_batchnorm",
    "trunc_normal_init",
    "uniform_init",
    "xavier_init",
]
