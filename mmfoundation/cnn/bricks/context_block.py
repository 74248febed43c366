"""GCNet's global context block (arXiv 1904.11492)."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmfoundation.cnn.bricks.registry import PLUGIN_LAYERS
from mmfoundation.cnn.utils import constant_init, kaiming_init

__all__ = ["ContextBlock"]

_FUSIONS = ("channel_add", "channel_mul")


@PLUGIN_LAYERS.register_module()
class ContextBlock(nn.Module):
    """Pools an (N, C, H, W) map to one vector, and lets that scale or shift every position.

    Args:
        in_channels: C.
        ratio: The width of the bottleneck that transforms the vector, as a share of C.
        pooling_type: "att" for a learned weighting of the positions, or "avg".
        fusion_types: "channel_add", "channel_mul" or both. The sigmoid gate acts before the shift.
    """

    _abbr_ = "context_block"

    def __init__(
        self,
        in_channels: int,
        ratio: float,
        pooling_type: str = "att",
        fusion_types: Sequence[str] = ("channel_add",),
    ) -> None:
        super().__init__()
        self.in_channels, self.ratio, self.planes = in_channels, ratio, int(in_channels * ratio)
        self.pooling_type, self.fusion_types = pooling_type, fusion_types
        if pooling_type not in ("att", "avg"):
            raise ValueError(f"pooling_type must be 'att' or 'avg', got {pooling_type!r}")
        if not fusion_types or not set(fusion_types).issubset(_FUSIONS):
            raise ValueError(f"fusion_types must list one or both of {_FUSIONS}, got {fusion_types!r}")
        if self.planes < 1:
            raise ValueError(f"a ratio of {ratio} leaves none of the {in_channels} channels")

        if pooling_type == "att":
            self.conv_mask = nn.Conv2d(in_channels, 1, 1)
        self.channel_add_conv, self.channel_mul_conv = (
            self._bottleneck() if fusion in fusion_types else None for fusion in _FUSIONS
        )
        self.reset_parameters()

    def _bottleneck(self) -> nn.Sequential:
        wide, narrow = self.in_channels, self.planes
        squeeze, expand = nn.Conv2d(wide, narrow, 1), nn.Conv2d(narrow, wide, 1)
        return nn.Sequential(squeeze, nn.LayerNorm([narrow, 1, 1]), nn.ReLU(inplace=True), expand)

    def reset_parameters(self) -> None:
        """Draw the pooling's weights, and zero each bottleneck's last layer."""
        if self.pooling_type == "att":
            kaiming_init(self.conv_mask, mode="fan_in")
        for bottleneck in filter(None, (self.channel_add_conv, self.channel_mul_conv)):
            constant_init(bottleneck[-1], 0)

    def spatial_pool(self, x: Tensor) -> Tensor:
        """The context of `x`, as (N, C, 1, 1)."""
        if self.pooling_type == "avg":
            return x.mean((2, 3), keepdim=True)
        weights = self.conv_mask(x).flatten(2).softmax(2)
        return (x.flatten(2) @ weights.transpose(1, 2))[..., None]

    def forward(self, x: Tensor) -> Tensor:
        context = self.spatial_pool(x)
        if self.channel_mul_conv is not None:
            x = x * self.channel_mul_conv(context).sigmoid()
        return x if self.channel_add_conv is None else x + self.channel_add_conv(context)
