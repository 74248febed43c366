"""What the deformable convolution layers share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._tensors import as_pair
from mmfoundation.ops.deformable._deform_conv import check_groups

__all__ = ["DeformLayer", "PackedLayer", "Size"]

Size = int | Sequence[int]


class DeformLayer(nn.Module):
    """An uninitialised weight, with the attributes that code written for `nn.Conv2d` reads."""

    transposed = False
    output_padding = (0,)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size,
        groups: int,
        deform_groups: int,
    ) -> None:
        super().__init__()
        check_groups(in_channels, out_channels, groups, deform_groups)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = as_pair("kernel_size", kernel_size)
        self.stride = as_pair("stride", stride)
        self.padding = as_pair("padding", padding)
        self.dilation = as_pair("dilation", dilation)
        self.groups = groups
        self.deform_groups = deform_groups
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, *self.kernel_size))

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "groups", "deform_groups"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        has_bias = getattr(self, "bias", None) is not None
        return f"{self.in_channels}, {self.out_channels}, {settings}, bias={has_bias}"


class PackedLayer(DeformLayer):
    """A layer that predicts its own offsets, with the plain convolution `conv_offset`."""

    _version = 2
    conv_offset: nn.Conv2d

    def _add_conv_offset(self, numbers_per_tap: int) -> None:
        channels = self.deform_groups * numbers_per_tap * self.kernel_size[0] * self.kernel_size[1]
        geometry = self.kernel_size, self.stride, self.padding, self.dilation
        self.conv_offset = nn.Conv2d(self.in_channels, channels, *geometry)

    def _zero_conv_offset(self) -> None:
        for parameter in self.conv_offset.parameters():
            nn.init.zeros_(parameter)

    def _load_from_state_dict(  # type: ignore[override]
        self,
        state_dict: dict[str, Tensor],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        # Before version 2, the offsets of `conv2` came from a `conv2_offset` beside it.
        for name in ("weight", "bias") if (metadata.get("version") or 1) < 2 else ():
            old, new = f"{prefix[:-1]}_offset.{name}", f"{prefix}conv_offset.{name}"
            if old in state_dict and new not in state_dict:
                state_dict[new] = state_dict.pop(old)
                unexpected[:] = [key for key in unexpected if key != old]  # The parent has listed it.
        super()._load_from_state_dict(state_dict, prefix, metadata, strict, missing, unexpected, errors)
