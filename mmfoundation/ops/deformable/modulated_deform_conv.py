"""Modulated deformable convolution (DCNv2): each sample is also scaled by a mask."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._function import OpFunction
from mmfoundation.ops._tensors import as_pair
from mmfoundation.ops.deformable._deform_conv import deform_conv, output_size
from mmfoundation.ops.deformable._deform_layer import DeformLayer, PackedLayer, Size
from mmfoundation.utils import deprecated_api_warning

__all__ = [
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dFunction",
    "ModulatedDeformConv2dPack",
    "modulated_deform_conv2d",
]


def modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """`deform_conv2d` with a factor for each sample, and a bias.

    `mask` is (N, deform_groups * kH * kW, h, w) and `bias` is (O,). Where `offset` or `mask` is higher or
    wider than the output, as in DyHead, each image's leading elements are read as if they had the right
    shape. That is no crop, but published weights were trained with it.

    The elements that are not read get a zero gradient.
    """
    geometry = as_pair("stride", stride), as_pair("padding", padding), as_pair("dilation", dilation)
    if _is_maps(input) and _is_maps(weight) and min(geometry[0]) > 0:  # Or the op says what is wrong.
        size = output_size(input, weight, *geometry)
        offset, mask = _leading_elements(offset, *size), _leading_elements(mask, *size)
    return deform_conv(input, offset, mask, weight, bias, *geometry, groups, deform_groups)


def _is_maps(value: object) -> bool:
    return isinstance(value, Tensor) and value.dim() == 4


def _leading_elements(maps: Tensor, height: int, width: int) -> Tensor:
    if not _is_maps(maps):
        return maps
    batch, channels, rows, columns = maps.shape
    if (rows == height and columns == width) or not (rows >= height > 0 and columns >= width > 0):
        return maps
    return maps.flatten(1)[:, : channels * height * width].reshape(batch, channels, height, width)


class ModulatedDeformConv2dFunction(OpFunction):
    """`modulated_deform_conv2d`, for code that calls `apply`."""

    op = staticmethod(modulated_deform_conv2d)


class ModulatedDeformConv2d(DeformLayer):
    """`modulated_deform_conv2d` as a layer, which is given its offsets and mask."""

    bias: nn.Parameter | None

    @deprecated_api_warning({"deformable_groups": "deform_groups"}, "ModulatedDeformConv2d")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        deform_groups: int = 1,
        bias: bool | str = True,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, deform_groups
        )
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.init_weights()

    def init_weights(self) -> None:
        bound = (self.in_channels * self.kernel_size[0] * self.kernel_size[1]) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups, self.deform_groups
        return modulated_deform_conv2d(x, offset, mask, self.weight, self.bias, *settings)


class ModulatedDeformConv2dPack(ModulatedDeformConv2d, PackedLayer):
    """A `ModulatedDeformConv2d` that predicts its offsets and mask. `DCNv2` in configs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_conv_offset(numbers_per_tap=3)
        self.init_weights()  # This draws the weight a second time, so that a seed gives what it does in mmcv.

    def init_weights(self) -> None:
        super().init_weights()
        if hasattr(self, "conv_offset"):  # Not yet, when the base class calls.
            self._zero_conv_offset()

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        taps = self.deform_groups * self.kernel_size[0] * self.kernel_size[1]
        offset, logits = self.conv_offset(x).split([2 * taps, taps], dim=1)
        return super().forward(x, offset, logits.sigmoid())
