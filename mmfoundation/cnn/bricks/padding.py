"""Padding layers."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks._build import IntPair, LayerConfig, build_layer
from mmfoundation.cnn.bricks.registry import PADDING_LAYERS
from mmfoundation.utils import to_2tuple

__all__ = ["AdaptivePadding", "build_padding_layer"]

PADDING_LAYERS.register_module("zero", module=nn.ZeroPad2d)
PADDING_LAYERS.register_module("reflect", module=nn.ReflectionPad2d)
PADDING_LAYERS.register_module("replicate", module=nn.ReplicationPad2d)


def build_padding_layer(cfg: LayerConfig, *args: Any, **kwargs: Any) -> nn.Module:
    """Build a padding layer from `cfg` and the other arguments."""
    return build_layer(cfg, PADDING_LAYERS, *args, **kwargs)


class AdaptivePadding(nn.Module):
    """Pads (..., H, W) with zeros, so that a sliding window gives `ceil(side / stride)` outputs a side.

    Args:
        kernel_size: The window's size.
        stride: Its stride.
        dilation: Its dilation.
        padding: "corner" pads the bottom and the right; "same" pads all round, as TensorFlow does.
    """

    def __init__(
        self, kernel_size: IntPair = 1, stride: IntPair = 1, dilation: IntPair = 1, padding: str = "corner"
    ) -> None:
        super().__init__()
        if padding not in ("corner", "same"):
            raise ValueError(f"padding must be 'corner' or 'same', got {padding!r}")
        self.kernel_size, self.stride, self.dilation = map(to_2tuple, (kernel_size, stride, dilation))
        self.padding = padding

    def get_pad_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        """Return how many rows and columns are added to an input of (H, W)."""
        return missing_pixels(input_shape, self.kernel_size, self.stride, self.dilation)

    def forward(self, x: Tensor) -> Tensor:
        return add_pixels(x, self.get_pad_shape(x.shape[-2:]), centered=self.padding == "same")


def missing_pixels(
    shape: Sequence[int], kernel_size: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> tuple[int, ...]:
    """Return, for each axis, how far the last window that starts inside the input reaches past its end."""
    return tuple(
        max(gap * (kernel - 1) - (side - 1) % step, 0)
        for side, kernel, step, gap in zip(shape, kernel_size, stride, dilation, strict=True)
    )


def add_pixels(x: Tensor, counts: Sequence[int], centered: bool) -> Tensor:
    """Add (rows, columns) of zeros at the end, or at both ends with the odd one last."""
    rows, columns = counts
    top, left = (rows // 2, columns // 2) if centered else (0, 0)
    return F.pad(x, (left, columns - left, top, rows - top)) if rows or columns else x
