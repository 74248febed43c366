"""Convolution, normalisation and activation as one block."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.cnn.bricks._build import LayerConfig, find_layer
from mmfoundation.cnn.bricks.activation import build_activation_layer
from mmfoundation.cnn.bricks.conv import build_conv_layer
from mmfoundation.cnn.bricks.norm import build_norm_layer, is_norm
from mmfoundation.cnn.bricks.padding import build_padding_layer
from mmfoundation.cnn.bricks.registry import ACTIVATION_LAYERS, PLUGIN_LAYERS
from mmfoundation.cnn.utils import constant_init, kaiming_init
from mmfoundation.cnn.utils.fusion import is_plain_conv, is_plain_norm, run_folded

__all__ = ["ConvModule"]

RELU: LayerConfig = dict(type="ReLU")


@PLUGIN_LAYERS.register_module()
class ConvModule(nn.Module):
    """A convolution with an optional norm and activation, Kaiming-initialised on construction.

    The first seven arguments are those of `nn.Conv2d`.

    Args:
        bias: "auto" gives the convolution a bias unless there is a norm.
        conv_cfg: For `build_conv_layer`.
        norm_cfg: For `build_norm_layer`, or None for no norm.
        act_cfg: For `build_activation_layer`, or None for no activation.
        inplace: Passed to an activation that takes it, unless `act_cfg` sets it. An in-place activation
            that comes first in `order` overwrites the block's input.
        with_spectral_norm: Apply `nn.utils.spectral_norm` to the convolution.
        padding_mode: "zeros", "circular", or a name in `PADDING_LAYERS` such as "reflect".
        order: "conv", "norm" and "act", in the order to run them.
        efficient_conv_bn_eval: See `turn_on_efficient_conv_bn_eval`.
    """

    _abbr_ = "conv_block"
    _may_fold = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool | str = "auto",
        conv_cfg: LayerConfig | None = None,
        norm_cfg: LayerConfig | None = None,
        act_cfg: LayerConfig | None = RELU,
        inplace: bool = True,
        with_spectral_norm: bool = False,
        padding_mode: str = "zeros",
        order: Sequence[str] = ("conv", "norm", "act"),
        efficient_conv_bn_eval: bool = False,
    ) -> None:
        super().__init__()
        if sorted(order) != ["act", "conv", "norm"]:
            raise ValueError(f"order must hold 'conv', 'norm' and 'act' once each, got {order}")
        self.conv_cfg, self.norm_cfg, self.act_cfg = conv_cfg, norm_cfg, act_cfg
        self.order, self.padding, self.inplace = tuple(order), padding, inplace
        self.with_norm, self.with_activation = norm_cfg is not None, act_cfg is not None
        self.with_bias = norm_cfg is None if bias == "auto" else bias
        self.with_spectral_norm = with_spectral_norm
        self.with_explicit_padding = padding_mode not in ("zeros", "circular")

        options: dict[str, Any] = dict(stride=stride, padding=padding, dilation=dilation, groups=groups)
        if self.with_explicit_padding:
            self.padding_layer = build_padding_layer(dict(type=padding_mode), _sides(padding))
            options["padding"] = 0
        elif padding_mode == "circular":
            options["padding_mode"] = padding_mode
        conv = build_conv_layer(
            conv_cfg, in_channels, out_channels, kernel_size, bias=self.with_bias, **options
        )
        self.conv = nn.utils.spectral_norm(conv) if with_spectral_norm else conv
        self._copy_geometry()

        self.norm_name: str | None = None
        if norm_cfg is not None:
            distance = order.index("norm") - order.index("conv")
            self.norm_name, norm = build_norm_layer(norm_cfg, out_channels if distance > 0 else in_channels)
            self.add_module(self.norm_name, norm)
            if self.with_bias and distance == 1 and is_norm(norm, exclude=(nn.GroupNorm, nn.LayerNorm)):
                warnings.warn("Unnecessary conv bias before batch/instance norm", stacklevel=2)

        if act_cfg is not None:
            can_inplace = "inplace" in inspect.signature(find_layer(act_cfg, ACTIVATION_LAYERS)).parameters
            self.activate = build_activation_layer(
                {"inplace": inplace, **act_cfg} if can_inplace else act_cfg
            )
        self.init_weights()
        self.turn_on_efficient_conv_bn_eval(efficient_conv_bn_eval)

    @staticmethod
    def create_from_conv_bn(conv: Any, bn: nn.Module, efficient_conv_bn_eval: bool = True) -> "ConvModule":
        """A block with no activation around two layers that exist already. Their weights are not touched."""
        with torch.device("meta"):  # The layers made here are replaced, and must draw no random numbers.
            block = ConvModule(1, 1, 1, norm_cfg=dict(type="BN"), act_cfg=None, inplace=False)
        block.conv, block.norm_cfg, block.norm_name = conv, None, "bn"
        block.add_module("bn", bn)
        block.with_bias, block.padding = conv.bias is not None, conv.padding
        block._copy_geometry()
        block.turn_on_efficient_conv_bn_eval(efficient_conv_bn_eval)
        return block

    def turn_on_efficient_conv_bn_eval(self, efficient_conv_bn_eval: bool = True) -> None:
        """While the batch norm is in eval mode, fold it into the convolution's weights at each call.

        Fine-tuning with frozen statistics then keeps one activation fewer for the backward pass. It applies
        to a plain convolution directly before its norm.
        """
        is_adjacent = self.order.index("norm") == self.order.index("conv") + 1
        self._may_fold = (
            efficient_conv_bn_eval and self.with_norm and is_adjacent and is_plain_conv(self.conv)
        )

    def _copy_geometry(self) -> None:
        conv = self.conv
        self.in_channels, self.out_channels, self.groups = conv.in_channels, conv.out_channels, conv.groups
        self.kernel_size, self.stride, self.dilation = conv.kernel_size, conv.stride, conv.dilation
        self.transposed, self.output_padding = conv.transposed, conv.output_padding

    @property
    def norm(self) -> Any:
        """The norm layer, or None. It is registered under `norm_name`, such as "bn"."""
        return getattr(self, self.norm_name) if self.norm_name else None

    def init_weights(self) -> None:
        """Reset the norm, and the convolution unless it has an `init_weights` of its own."""
        if self.with_norm:
            constant_init(self.norm, 1)
        if hasattr(self.conv, "init_weights"):
            return
        act_cfg = self.act_cfg or {}
        slope = act_cfg.get("negative_slope", 0.01) if act_cfg.get("type") == "LeakyReLU" else 0
        kaiming_init(self.conv, slope, nonlinearity="leaky_relu")  # With slope 0 this is ReLU's gain.

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        """Run the block; `activate=False` and `norm=False` skip those steps."""
        fold = self._may_fold and norm and not self.norm.training and is_plain_norm(self.norm)
        for step in self.order:
            if step == "conv":
                x = self.padding_layer(x) if self.with_explicit_padding else x
                x = run_folded(self.conv, self.norm, x) if fold else self.conv(x)
            elif step == "norm":
                x = self.norm(x) if norm and self.with_norm and not fold else x
            elif activate and self.with_activation:
                x = self.activate(x)
        return x


def _sides(padding: int | Sequence[int]) -> int | Sequence[int]:
    """Turn a convolution's (rows, columns) into a padding layer's (left, right, top, bottom)."""
    if isinstance(padding, Sequence) and len(padding) == 2:
        return padding[1], padding[1], padding[0], padding[0]
    return padding
