"""Criss-cross attention, as in CCNet."""

import torch
from torch import Tensor, nn

from mmfoundation.cnn import Scale
from mmfoundation.ops._tensors import check_range, check_tensor

__all__ = ["CrissCrossAttention"]


class CrissCrossAttention(nn.Module):
    """Adds to each pixel of (N, in_channels, H, W) maps what it attends to in its own row and column.

    Queries and keys have an eighth of the channels. The learned factor `gamma` starts at zero.

    It needs at least 8 channels, and keeps the memory format of its input.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        check_range("in_channels", in_channels, 8, 1 << 24)
        self.in_channels = in_channels
        self.query_conv = nn.Conv2d(in_channels, in_channels // 8, 1)
        self.key_conv = nn.Conv2d(in_channels, in_channels // 8, 1)
        self.value_conv = nn.Conv2d(in_channels, in_channels, 1)
        self.gamma = Scale(0.0)

    def forward(self, x: Tensor) -> Tensor:
        check_tensor("x", x, ("N", self.in_channels, "H", "W"))
        height, width = x.shape[2:]
        # As (N, H, W, C), a row and a column are both matrices whose channels are adjacent.
        pixels = x.contiguous(memory_format=torch.channels_last)
        query, key, value = (
            conv(pixels).permute(0, 2, 3, 1) for conv in (self.query_conv, self.key_conv, self.value_conv)
        )
        in_column = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        rows = torch.arange(height, device=x.device)
        in_column.masked_fill_(rows[:, None] == rows, -torch.inf)  # A pixel meets itself once, in its row.
        logits = torch.cat([in_column.transpose(1, 2), query @ key.transpose(2, 3)], 3)
        by_column, by_row = logits.softmax(3).split([height, width], 3)
        context = (by_row @ value).add_((by_column.transpose(1, 2) @ value.transpose(1, 2)).transpose(1, 2))
        return x + self.gamma(context.permute(0, 3, 1, 2))
