"""A convolution split into a spatial step and a channel-mixing step."""

from typing import Any, Literal

from torch import Tensor, nn

from mmfoundation.cnn.bricks._build import IntPair, LayerConfig
from mmfoundation.cnn.bricks.conv_module import RELU, ConvModule

__all__ = ["DepthwiseSeparableConvModule"]

_Override = LayerConfig | Literal["default"] | None


class DepthwiseSeparableConvModule(nn.Module):
    """A depthwise `ConvModule` followed by a 1x1 one; it takes the same arguments, except `groups`.

    `dw_*` and `pw_*` replace `norm_cfg` or `act_cfg` in the depthwise or the pointwise block alone.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntPair,
        stride: IntPair = 1,
        padding: IntPair = 0,
        dilation: IntPair = 1,
        norm_cfg: LayerConfig | None = None,
        act_cfg: LayerConfig | None = RELU,
        dw_norm_cfg: _Override = "default",
        dw_act_cfg: _Override = "default",
        pw_norm_cfg: _Override = "default",
        pw_act_cfg: _Override = "default",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if "groups" in kwargs:
            raise TypeError("groups cannot be set: a depthwise convolution has one for each input channel")

        def block(*args: Any, norm: _Override, act: _Override) -> ConvModule:
            kwargs["norm_cfg"] = norm_cfg if norm == "default" else norm
            kwargs["act_cfg"] = act_cfg if act == "default" else act
            return ConvModule(in_channels, *args, **kwargs)

        window = kernel_size, stride, padding, dilation
        self.depthwise_conv = block(in_channels, *window, in_channels, norm=dw_norm_cfg, act=dw_act_cfg)
        self.pointwise_conv = block(out_channels, 1, norm=pw_norm_cfg, act=pw_act_cfg)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise_conv(self.depthwise_conv(x))
