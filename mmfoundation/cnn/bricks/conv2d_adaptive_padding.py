"""Convolution with TensorFlow's "SAME" padding."""

from torch import Tensor, nn

from mmfoundation.cnn.bricks._build import IntPair
from mmfoundation.cnn.bricks.padding import add_pixels, missing_pixels
from mmfoundation.cnn.bricks.registry import CONV_LAYERS

__all__ = ["Conv2dAdaptivePadding"]


@CONV_LAYERS.register_module()
class Conv2dAdaptivePadding(nn.Conv2d):
    """`nn.Conv2d` that pads each input to give `ceil(side / stride)` outputs a side. It ignores `padding`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntPair,
        stride: IntPair = 1,
        padding: IntPair = 0,
        dilation: IntPair = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, 0, dilation, groups, bias)

    def forward(self, x: Tensor) -> Tensor:
        counts = missing_pixels(x.shape[-2:], self.kernel_size, self.stride, self.dilation)
        return super().forward(add_pixels(x, counts, centered=True))
