"""Learned factors."""

import torch
from torch import Tensor, nn

__all__ = ["LayerScale", "Scale"]


class Scale(nn.Module):
    """Multiplies by one learned number, which starts at `scale`."""

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(scale, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


class LayerScale(nn.Module):
    """Multiplies each of `dim` channels by a learned number, which starts at `scale`.

    `data_format` is "channels_last" for (..., C), or "channels_first" for (N, C, ...).
    """

    def __init__(
        self, dim: int, inplace: bool = False, data_format: str = "channels_last", scale: float = 1e-5
    ) -> None:
        super().__init__()
        if data_format not in ("channels_last", "channels_first"):
            raise ValueError(f"data_format must be 'channels_last' or 'channels_first', got {data_format!r}")
        self.inplace, self.data_format = inplace, data_format
        self.weight = nn.Parameter(torch.full([dim], float(scale)))

    def forward(self, x: Tensor) -> Tensor:
        axes_after = x.dim() - 2 if self.data_format == "channels_first" else 0
        weight = self.weight.view(-1, *[1] * axes_after)
        return x.mul_(weight) if self.inplace else x * weight
