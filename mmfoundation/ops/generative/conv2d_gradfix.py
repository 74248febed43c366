"""Convolutions with second derivatives. Those are torch's own, which need no mending any more."""

from torch.nn.functional import conv2d, conv_transpose2d

__all__ = ["conv2d", "conv_transpose2d"]
