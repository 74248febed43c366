"""A bottleneck ResNet made of ConvModules."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from mmfoundation.cnn import BaseModule, ConvModule, Sequential

from .registry import MODELS

__all__ = ["ResNet"]


class Bottleneck(BaseModule):
    """A residual block that works at a quarter of its output's channels."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, norm_cfg: Mapping[str, Any]) -> None:
        super().__init__()
        block, width = partial(ConvModule, norm_cfg=norm_cfg), out_channels // 4
        self.block1 = block(in_channels, width, 1)
        self.block2 = block(width, width, 3, stride, padding=1)
        self.block3 = block(width, out_channels, 1, act_cfg=None)
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = (
            nn.Identity() if keeps_shape else block(in_channels, out_channels, 1, stride, act_cfg=None)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.block3(self.block2(self.block1(x))) + self.shortcut(x)).relu_()


@MODELS.register_module()
class ResNet(BaseModule):
    """Turns images into the features of its last stage. `depths` counts each stage's blocks."""

    def __init__(self, depths: Sequence[int], norm_cfg: Mapping[str, Any]) -> None:
        super().__init__()
        self.stem = ConvModule(3, 64, 7, stride=2, padding=3, norm_cfg=norm_cfg)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.stages = Sequential()
        self.out_channels = 64
        for stage, depth in enumerate(depths):
            channels = 256 * 2**stage
            first = Bottleneck(self.out_channels, channels, 2 if stage else 1, norm_cfg)
            rest = [Bottleneck(channels, channels, 1, norm_cfg) for _ in range(depth - 1)]
            self.stages.append(Sequential(first, *rest))
            self.out_channels = channels

    def forward(self, images: Tensor) -> Tensor:
        return self.stages(self.pool(self.stem(images)))
