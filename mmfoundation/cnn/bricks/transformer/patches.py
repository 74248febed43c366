"""Layers that turn an image into tokens, and tokens into fewer tokens."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmfoundation.cnn.base_module import BaseModule
from mmfoundation.cnn.bricks._build import IntPair, LayerConfig
from mmfoundation.cnn.bricks.conv import build_conv_layer
from mmfoundation.cnn.bricks.norm import build_norm_layer
from mmfoundation.cnn.bricks.padding import AdaptivePadding
from mmfoundation.cnn.utils.weight_init import InitConfig
from mmfoundation.utils import to_2tuple

__all__ = ["PatchEmbed", "PatchMerging"]

_LAYER_NORM: LayerConfig = dict(type="LN")
_Window = dict[str, tuple[int, ...]]


class PatchEmbed(BaseModule):
    """Embeds an image's patches with a convolution.

    Args:
        in_channels: The image's channels.
        embed_dims: The width of a token.
        conv_type: A name in `CONV_LAYERS`.
        kernel_size: The size of a patch.
        stride: The step between patches; None for `kernel_size`.
        padding: A fixed padding, or a mode of `AdaptivePadding`.
        dilation: The convolution's dilation.
        bias: Whether it has a bias.
        norm_cfg: A norm for the tokens, or None.
        input_size: An expected (H, W), from which `init_out_size` is worked out. Other sizes still run.
        init_cfg: See `BaseModule`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        embed_dims: int = 768,
        conv_type: str = "Conv2d",
        kernel_size: IntPair = 16,
        stride: IntPair | None = 16,
        padding: IntPair | str = "corner",
        dilation: IntPair = 1,
        bias: bool = True,
        norm_cfg: LayerConfig | None = None,
        input_size: IntPair | None = None,
        init_cfg: InitConfig | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.embed_dims = embed_dims
        self.adaptive_padding, window = _sliding_window(kernel_size, stride, padding, dilation)
        self.projection = build_conv_layer(dict(type=conv_type), in_channels, embed_dims, bias=bias, **window)
        self.norm = None if norm_cfg is None else build_norm_layer(norm_cfg, embed_dims)[1]
        self.init_input_size = to_2tuple(input_size) if input_size else None
        self.init_out_size = self.init_input_size and _grid(
            self.init_input_size, self.adaptive_padding, window
        )

    def forward(self, x: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        """Turn (N, C, H, W) into tokens (N, rows * columns, embed_dims); return them and (rows, columns)."""
        grid = self.projection(self.adaptive_padding(x) if self.adaptive_padding else x)
        tokens = grid.flatten(2).mT
        return tokens if self.norm is None else self.norm(tokens), tuple(grid.shape[2:])


class PatchMerging(BaseModule):
    """Joins each window of tokens into one, then normalises and projects it, as Swin Transformer does.

    `in_channels` and `out_channels` are the widths of a token before and after, and `bias` is that of the
    projection. The other arguments are those of `PatchEmbed`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntPair = 2,
        stride: IntPair | None = None,
        padding: IntPair | str = "corner",
        dilation: IntPair = 1,
        bias: bool = False,
        norm_cfg: LayerConfig | None = _LAYER_NORM,
        init_cfg: InitConfig | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.adaptive_padding, self._window = _sliding_window(kernel_size, stride, padding, dilation)
        self.sampler = nn.Unfold(**self._window)
        rows, columns = self._window["kernel_size"]
        joined_channels = in_channels * rows * columns
        self.norm = None if norm_cfg is None else build_norm_layer(norm_cfg, joined_channels)[1]
        self.reduction = nn.Linear(joined_channels, out_channels, bias)

    def forward(self, x: Tensor, input_size: Sequence[int]) -> tuple[Tensor, tuple[int, ...]]:
        """Merge tokens (N, H * W, C) on a grid of `input_size` (H, W); return the new tokens and grid."""
        height, width = input_size
        if x.ndim != 3 or x.shape[1] != height * width:
            raise ValueError(f"expected tokens of shape (N, {height} * {width}, C), got {tuple(x.shape)}")
        grid = x.mT.unflatten(2, (height, width))
        joined = self.sampler(self.adaptive_padding(grid) if self.adaptive_padding else grid).mT
        merged = self.reduction(joined if self.norm is None else self.norm(joined))
        return merged, _grid(input_size, self.adaptive_padding, self._window)


def _sliding_window(
    kernel_size: IntPair, stride: IntPair | None, padding: IntPair | str, dilation: IntPair
) -> tuple[AdaptivePadding | None, _Window]:
    """Return the adaptive padding to apply first, if any, and the arguments for the window after it."""
    stride, adaptive = stride or kernel_size, None
    if isinstance(padding, str):
        adaptive, padding = AdaptivePadding(kernel_size, stride, dilation, padding), 0
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    return adaptive, {name: to_2tuple(value) for name, value in window.items()}


def _grid(shape: Sequence[int], adaptive: AdaptivePadding | None, window: _Window) -> tuple[int, ...]:
    """Return the number of windows along each axis."""
    added = adaptive.get_pad_shape(shape) if adaptive else [2 * side for side in window["padding"]]
    axes = zip(shape, added, window["kernel_size"], window["stride"], window["dilation"], strict=True)
    return tuple(
        (side + extra - gap * (kernel - 1) - 1) // step + 1 for side, extra, kernel, step, gap in axes
    )
