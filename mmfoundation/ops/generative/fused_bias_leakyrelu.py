"""StyleGAN2's activation."""

import math

import torch
from torch import Tensor, nn

from mmfoundation.ops.generative._rectifier import rectify

__all__ = ["FusedBiasLeakyReLU", "fused_bias_leakyrelu"]


def fused_bias_leakyrelu(
    input: Tensor, bias: Tensor | None, negative_slope: float = 0.2, scale: float = 2**0.5
) -> Tensor:
    """`scale * leaky_relu(input + bias, negative_slope)`, for an input (N, C, ...) and a bias (C,)."""
    return rectify(input, bias, 1, float(negative_slope), float(scale), math.inf)


class FusedBiasLeakyReLU(nn.Module):
    """`fused_bias_leakyrelu` with a learnt `bias`, which starts at zero."""

    def __init__(self, num_channels: int, negative_slope: float = 0.2, scale: float = 2**0.5) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(num_channels))
        self.negative_slope = negative_slope
        self.scale = scale

    def forward(self, input: Tensor) -> Tensor:
        return fused_bias_leakyrelu(input, self.bias, self.negative_slope, self.scale)

    def extra_repr(self) -> str:
        return f"{len(self.bias)}, negative_slope={self.negative_slope}, scale={self.scale}"
