"""Upsampling layers."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks._build import LayerConfig, build_layer, find_layer
from mmfoundation.cnn.bricks.registry import UPSAMPLE_LAYERS
from mmfoundation.cnn.utils import xavier_init

__all__ = ["PixelShufflePack", "build_upsample_layer"]

UPSAMPLE_LAYERS.register_module(["nearest", "bilinear"], module=nn.Upsample)
UPSAMPLE_LAYERS.register_module("deconv", module=nn.ConvTranspose2d)
UPSAMPLE_LAYERS.register_module("deconv3d", module=nn.ConvTranspose3d)


def build_upsample_layer(cfg: LayerConfig, *args: Any, **kwargs: Any) -> nn.Module:
    """Build an upsampling layer from `cfg` and the other arguments. `nn.Upsample`'s mode is its type."""
    if find_layer(cfg, UPSAMPLE_LAYERS) is nn.Upsample and isinstance(cfg["type"], str):
        cfg = {**cfg, "mode": cfg["type"].rpartition(".")[2]}
    return build_layer(cfg, UPSAMPLE_LAYERS, *args, **kwargs)


@UPSAMPLE_LAYERS.register_module("pixel_shuffle")
class PixelShufflePack(nn.Module):
    """A convolution of size `upsample_kernel`, whose channels are spread over a `scale_factor` finer grid."""

    def __init__(self, in_channels: int, out_channels: int, scale_factor: int, upsample_kernel: int) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.scale_factor = scale_factor
        self.upsample_kernel = upsample_kernel
        packed_channels, padding = out_channels * scale_factor**2, (upsample_kernel - 1) // 2
        self.upsample_conv = nn.Conv2d(in_channels, packed_channels, upsample_kernel, padding=padding)
        self.init_weights()

    def init_weights(self) -> None:
        xavier_init(self.upsample_conv, distribution="uniform")

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(self.upsample_conv(x), self.scale_factor)
