"""The positional encoding of a feature map."""

import math

import torch
from torch import Tensor, nn

from .registry import POSITIONAL_ENCODING

__all__ = ["SinePositionalEncoding"]


@POSITIONAL_ENCODING.register_module()
class SinePositionalEncoding(nn.Module):
    """Sines and cosines of each cell's row in half of the channels, and of its column in the rest."""

    def __init__(self, embed_dims: int, temperature: float = 10_000) -> None:
        super().__init__()
        self.embed_dims = embed_dims
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        """Return (H * W, 1, embed_dims) for features of shape (N, C, H, W)."""
        rows, columns = (self._encode_axis(length, features.device) for length in features.shape[2:])
        grid = torch.cat(torch.broadcast_tensors(rows[:, None], columns[None]), dim=2)
        return grid.view(-1, 1, self.embed_dims).to(features.dtype)

    def _encode_axis(self, length: int, device: torch.device) -> Tensor:
        waves = self.embed_dims // 4
        frequencies = self.temperature ** (-torch.arange(waves, device=device) / waves)
        positions = torch.arange(1, length + 1, device=device) * (2 * math.pi / length)
        angles = positions.outer(frequencies)
        return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
