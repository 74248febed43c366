"""Convolutions that standardise each filter's weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks._build import IntPair
from mmfoundation.cnn.bricks.registry import CONV_LAYERS

__all__ = ["ConvAWS2d", "ConvWS2d", "conv_ws_2d"]

_FILTER_AXES = (1, 2, 3)


def conv_ws_2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | tuple[int, ...] = 1,
    padding: int | tuple[int, ...] | str = 0,
    dilation: int | tuple[int, ...] = 1,
    groups: int = 1,
    eps: float = 1e-5,
) -> Tensor:
    """`F.conv2d` with each filter replaced by `(filter - mean) / (std + eps)`."""
    std, mean = torch.std_mean(weight, _FILTER_AXES, keepdim=True)
    return F.conv2d(input, (weight - mean) / (std + eps), bias, stride, padding, dilation, groups)


@CONV_LAYERS.register_module("ConvWS")
class ConvWS2d(nn.Conv2d):
    """`nn.Conv2d` with weight standardisation; see `conv_ws_2d`."""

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
        eps: float = 1e-5,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.dilation, self.groups
        return conv_ws_2d(x, self.weight, self.bias, *geometry, eps=self.eps)


@CONV_LAYERS.register_module("ConvAWS")
class ConvAWS2d(nn.Conv2d):
    """Adaptive weight standardisation: standardised filters, times `weight_gamma`, plus `weight_beta`.

    Loading a plain convolution's weights sets those two buffers so that it computes what that one did.
    """

    weight_gamma: Tensor
    weight_beta: Tensor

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
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias)
        for name, value in ("weight_gamma", 1.0), ("weight_beta", 0.0):
            self.register_buffer(name, torch.full((out_channels, 1, 1, 1), value))

    def effective_weight(self) -> Tensor:
        """Return the filters that the convolution applies."""
        std, mean = _filter_statistics(self.weight)
        return (self.weight - mean) / std * self.weight_gamma + self.weight_beta

    def forward(self, x: Tensor) -> Tensor:
        weight = self.effective_weight()
        return F.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, self.groups)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:  # type: ignore[override]
        if f"{prefix}weight" in state_dict and f"{prefix}weight_gamma" not in state_dict:
            std, mean = _filter_statistics(state_dict[f"{prefix}weight"].detach())
            state_dict = {**state_dict, f"{prefix}weight_gamma": std, f"{prefix}weight_beta": mean}
        super()._load_from_state_dict(state_dict, prefix, *args)


def _filter_statistics(weight: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(weight, _FILTER_AXES, keepdim=True)
    return (variance + 1e-5).sqrt(), mean
