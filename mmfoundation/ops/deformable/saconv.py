"""Switchable atrous convolution, from DetectoRS."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn import ConvAWS2d
from mmfoundation.ops._tensors import as_pair
from mmfoundation.ops.deformable._deform_layer import Size
from mmfoundation.ops.deformable.deform_conv import deform_conv2d

__all__ = ["SAConv2d"]


class SAConv2d(ConvAWS2d):
    """A learnt blend, at each pixel, of a convolution and its copy with three times the dilation.

    The image's mean adds context before and after. With `use_deform`, both convolutions are deformable.
    `bias` makes a parameter that is never added: weights trained with mmcv hold one, and ignore it too.
    `SAC` in configs.

    The input must be at least 3 by 3.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        use_deform: bool = False,
    ) -> None:
        kernel_size, stride = as_pair("kernel_size", kernel_size), as_pair("stride", stride)
        padding, dilation = as_pair("padding", padding), as_pair("dilation", dilation)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        self.use_deform = use_deform
        self.weight_diff = nn.Parameter(torch.empty_like(self.weight))
        self.switch = nn.Conv2d(in_channels, 1, 1, stride)
        self.pre_context = nn.Conv2d(in_channels, in_channels, 1)
        self.post_context = nn.Conv2d(out_channels, out_channels, 1)
        if use_deform:
            offsets = 2 * kernel_size[0] * kernel_size[1]
            self.offset_s = nn.Conv2d(in_channels, offsets, 3, stride, padding=1)
            self.offset_l = nn.Conv2d(in_channels, offsets, 3, stride, padding=1)
        self.init_weights()

    def init_weights(self) -> None:
        """Make the layer compute what a `ConvAWS2d` with its `weight` does."""
        for name, parameter in self.named_parameters():
            if name not in ("weight", "bias"):
                nn.init.constant_(parameter, 1 if name == "switch.bias" else 0)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.pre_context(x.mean((2, 3), keepdim=True))
        smooth = F.avg_pool2d(F.pad(x, (2, 2, 2, 2), "reflect"), 5, stride=1)
        offsets = (self.offset_s(smooth), self.offset_l(smooth)) if self.use_deform else (None, None)
        weight = self.effective_weight()
        near = self._convolve(x, offsets[0], weight, rate=1)
        far = self._convolve(x, offsets[1], weight + self.weight_diff, rate=3)
        blend = torch.lerp(far, near, self.switch(smooth))
        return blend + self.post_context(blend.mean((2, 3), keepdim=True))

    def _convolve(self, x: Tensor, offset: Tensor | None, weight: Tensor, rate: int) -> Tensor:
        padding, dilation = ([rate * int(n) for n in pair] for pair in (self.padding, self.dilation))
        if offset is None:
            return F.conv2d(x, weight, None, self.stride, padding, dilation, self.groups)
        return deform_conv2d(x, offset, weight, self.stride, padding, dilation, self.groups)
