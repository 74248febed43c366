"""Deformable convolution: each tap of the kernel samples the input at its own offset."""

from typing import Any

from torch import Tensor, nn

from mmfoundation.ops._function import OpFunction
from mmfoundation.ops._tensors import as_pair
from mmfoundation.ops.deformable._deform_conv import deform_conv
from mmfoundation.ops.deformable._deform_layer import DeformLayer, PackedLayer, Size
from mmfoundation.utils import deprecated_api_warning

__all__ = ["DeformConv2d", "DeformConv2dFunction", "DeformConv2dPack", "deform_conv2d"]


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    """`F.conv2d` whose taps are moved by `offset` and sampled bilinearly, with zeros around the input.

    An offset that is not finite samples zero. Autocast casts the input, the weight and any bias, but not the
    offset or any mask. A map may have sides of up to 2²⁴ and 2³⁰ pixels, and a kernel sides of up to 1,024.

    On CUDA, float32 products may use TF32 whenever `nn.Conv2d` may, and `torch.backends.cudnn.allow_tf32 =
    False` turns that off for both. A call with groups, or with under 2²⁶ multiplications, uses torch's matrix
    product and follows its setting.

    Scratch memory on the CPU is about one copy of the input and a few of the weight. On CUDA it is a
    channels-last copy of the input, and the sampled columns of one tile of the output. A tile takes up to 256
    MiB. Each tile costs launches, so there are at most four, and in a larger call one holds a quarter to a
    third of all columns.

    Args:
        input: (N, C, H, W).
        offset: (N, deform_groups * kH * kW * 2, h, w) in pixels, where h and w are the output's. Taps are
            in reading order, each with y before x.
        weight: (O, C / groups, kH, kW).
        stride: As in `F.conv2d`, as are `padding`, `dilation` and `groups`.
        deform_groups: The number of runs of input channels that have offsets of their own.
        bias: Must be False.
        im2col_step: Accepted, and changes nothing.

    Returns:
        (N, O, h, w), in the dtype and memory format of `input`.
    """
    _refuse_bias(bias)
    geometry = as_pair("stride", stride), as_pair("padding", padding), as_pair("dilation", dilation)
    return deform_conv(input, offset, None, weight, None, *geometry, groups, deform_groups)


def _refuse_bias(bias: object) -> None:
    if isinstance(bias, Tensor) or bias:
        raise ValueError("bias must be False: only the modulated deformable convolution has one")


class DeformConv2dFunction(OpFunction):
    """`deform_conv2d`, for code that calls `apply`."""

    op = staticmethod(deform_conv2d)


class DeformConv2d(DeformLayer):
    """`deform_conv2d` as a layer, which is given its offsets."""

    @deprecated_api_warning({"deformable_groups": "deform_groups"}, "DeformConv2d")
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
        bias: bool = False,
        im2col_step: int = 32,
    ) -> None:
        _refuse_bias(bias)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, deform_groups
        )
        self.im2col_step = im2col_step
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, nonlinearity="relu")

    def forward(self, x: Tensor, offset: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.dilation
        return deform_conv2d(x, offset, self.weight, *geometry, self.groups, self.deform_groups)


class DeformConv2dPack(DeformConv2d, PackedLayer):
    """A `DeformConv2d` that predicts its offsets, and starts as a plain convolution. `DCN` in configs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_conv_offset(numbers_per_tap=2)
        self.init_offset()

    def init_offset(self) -> None:
        self._zero_conv_offset()

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x, self.conv_offset(x))
