"""Bilinear sampling for the references, with the rules of `csrc/include/mmf/bilinear.h`."""

import torch
from torch import Tensor

__all__ = ["sample_clamped", "sample_padded"]


def sample_padded(maps: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Sample (N, C, H, W) maps that are surrounded by zeros, at (N, ...) positions. Returns (N, C, ...).

    Pixel i lies at position i. A position that is not finite gives zero.
    """
    height, width = maps.shape[2:]
    inside = (y > -1) & (y < height) & (x > -1) & (x < width)
    return _sample(torch.nn.functional.pad(maps, (1, 1, 1, 1)), y, x, inside, border=1)


def sample_clamped(maps: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Like `sample_padded`, but a position up to one pixel outside takes the edge's value."""
    height, width = maps.shape[2:]
    inside = (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
    return _sample(maps, y.clamp(0, height - 1), x.clamp(0, width - 1), inside, border=0)


def _sample(maps: Tensor, y: Tensor, x: Tensor, inside: Tensor, border: int) -> Tensor:
    channels, height, width = maps.shape[1:]

    def taps(positions: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
        positions = positions.where(inside, 0).flatten(1)[:, None]
        fraction = positions - positions.detach().floor()
        low = positions.floor().long() + border
        return [(low, 1 - fraction), ((low + 1).clamp(max=size - 1), fraction)]

    corners = [
        maps.flatten(2).gather(2, (row * width + column).expand(-1, channels, -1)) * (row_weight * weight)
        for row, row_weight in taps(y, height)
        for column, weight in taps(x, width)
    ]
    samples = sum(corners[1:], corners[0])
    return samples.view(len(maps), channels, *inside.shape[1:]).where(inside[:, None], 0)
