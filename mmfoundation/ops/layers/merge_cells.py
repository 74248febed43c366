"""Cells that merge two levels of a feature pyramid, as in NAS-FPN and NAS-FCOS."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn import ConvModule
from mmfoundation.ops._tensors import as_pair, check_choice, check_range, check_tensor

__all__ = ["BaseMergeCell", "ConcatCell", "GlobalPoolingCell", "SumCell"]

_OUT_CONV: Mapping[str, Any] = MappingProxyType(dict(groups=1, kernel_size=3, padding=1, bias=True))


class BaseMergeCell(nn.Module):
    """Brings two maps to one size, joins them with a subclass's `_binary_op`, and convolves the result.

    Sizes are compared by height, then by width. Before a map shrinks, it is padded with zeros on both sides
    to a whole number of pooling windows.

    Args:
        fused_channels: Of the joined maps.
        out_channels: Of the output, and of an input that has a convolution.
        with_out_conv: Whether a `ConvModule` follows the join.
        out_conv_cfg: Its arguments, with `out_norm_cfg` and `out_conv_order`.
        with_input1_conv: Whether a 3 x 3 `ConvModule` comes first for `x1`; `with_input2_conv` is for `x2`.
        input_conv_cfg: Their kind of convolution, with `input_norm_cfg`.
        upsample_mode: "nearest" or "bilinear". Maps shrink by max pooling.
    """

    def __init__(
        self,
        fused_channels: int | None = 256,
        out_channels: int | None = 256,
        with_out_conv: bool = True,
        out_conv_cfg: Mapping[str, Any] = _OUT_CONV,
        out_norm_cfg: dict | None = None,
        out_conv_order: tuple[str, ...] = ("act", "conv", "norm"),
        with_input1_conv: bool = False,
        with_input2_conv: bool = False,
        input_conv_cfg: dict | None = None,
        input_norm_cfg: dict | None = None,
        upsample_mode: str = "nearest",
    ) -> None:
        super().__init__()
        check_choice("upsample_mode", upsample_mode, ("nearest", "bilinear"))
        self.with_out_conv = with_out_conv
        self.with_input1_conv = with_input1_conv
        self.with_input2_conv = with_input2_conv
        self.upsample_mode = upsample_mode

        def conv_from(channels: int | None, **options: Any) -> nn.Module:
            if channels is None or out_channels is None:
                raise ValueError("a cell with a convolution must be given its input and output channels")
            return ConvModule(channels, out_channels, **options)

        if with_out_conv:
            self.out_conv = conv_from(
                fused_channels, norm_cfg=out_norm_cfg, order=out_conv_order, **out_conv_cfg
            )
        options = dict(kernel_size=3, padding=1, bias=True, conv_cfg=input_conv_cfg, norm_cfg=input_norm_cfg)
        self.input1_conv, self.input2_conv = (
            conv_from(out_channels, **options) if wanted else nn.Identity()
            for wanted in (with_input1_conv, with_input2_conv)
        )

    @abstractmethod
    def _binary_op(self, x1: Tensor, x2: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _binary_op")

    def _resize(self, x: Tensor, size: Sequence[int]) -> Tensor:
        (height, width), (new_height, new_width) = x.shape[2:], size
        if height == new_height and width == new_width:
            return x
        if height < new_height or (height == new_height and width < new_width):
            return F.interpolate(x, (new_height, new_width), mode=self.upsample_mode)
        # Zeros on both sides make the map a whole number of windows.
        rows, columns = -height % new_height, -width % new_width
        if torch.jit.is_tracing() or rows or columns:
            x = F.pad(x, [columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2])
        return F.max_pool2d(x, (int(x.size(2) // new_height), int(x.size(3) // new_width)))

    def forward(self, x1: Tensor, x2: Tensor, out_size: Sequence[int] | None = None) -> Tensor:
        """Merge (N, C, H, W) maps at `out_size`, which defaults to the size of the taller, then the wider."""
        check_tensor("x1", x1, ("N", "C", "H", "W"))
        check_tensor("x2", x2, (*x1.shape[:2], "H", "W"), beside=x1)
        if out_size is None:
            is_first = x1.size(2) > x2.size(2) or (x1.size(2) == x2.size(2) and x1.size(3) > x2.size(3))
            out_size = (x1 if is_first else x2).shape[2:]
        # The tracer's sizes are tensors, which stop following the input once they are integers.
        is_traced = torch.jit.is_tracing() and isinstance(out_size, Sequence)
        size = out_size if is_traced else as_pair("out_size", out_size)
        for side in size:
            check_range("out_size", side, 1, 1 << 24)
        merged = self._binary_op(
            self._resize(self.input1_conv(x1), size), self._resize(self.input2_conv(x2), size)
        )
        return self.out_conv(merged) if self.with_out_conv else merged


class SumCell(BaseMergeCell):
    """Adds the maps."""

    def __init__(self, in_channels: int, out_channels: int, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, **kwargs)

    def _binary_op(self, x1: Tensor, x2: Tensor) -> Tensor:
        return x1 + x2


class ConcatCell(BaseMergeCell):
    """Concatenates the maps, which have `in_channels` each."""

    def __init__(self, in_channels: int, out_channels: int, **kwargs: Any) -> None:
        super().__init__(2 * in_channels, out_channels, **kwargs)

    def _binary_op(self, x1: Tensor, x2: Tensor) -> Tensor:
        return torch.cat((x1, x2), 1)


class GlobalPoolingCell(BaseMergeCell):
    """Adds the first map to the second, with each channel gated by the second's mean."""

    def __init__(
        self, in_channels: int | None = None, out_channels: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, out_channels, **kwargs)

    def _binary_op(self, x1: Tensor, x2: Tensor) -> Tensor:
        return x2.addcmul(x1, x2.mean((2, 3), keepdim=True).sigmoid())
