"""These ops in terms of standard ONNX operators, by the rules in `mmfoundation.ops._onnx_graph`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._onnx_graph import indices
from mmfoundation.ops._tensors import LONGEST_SIDE, accumulation_dtype

__all__ = ["carafe", "corner_pool"]


def carafe(features: Tensor, masks: Tensor, side: int, groups: int, scale: int) -> Tensor:
    dtype = accumulation_dtype(features)
    batch, channels, height, width = features.shape
    maps = features.to(dtype).reshape(batch * groups, channels // groups, height, width)
    pixels = F.pad(maps, [side // 2] * 4).permute(0, 2, 3, 1)
    rows = torch.stack([pixels.narrow(2, x, width) for x in range(side)], 3)
    weights = masks.to(dtype).reshape(batch * groups, side, side, height, scale, width, scale)
    weights = weights.permute(1, 0, 3, 5, 4, 6, 2).flatten(4, 5)
    # For each pixel and each row of its neighbours, (subpixels, side) times (side, channels).
    sums = [weights[y] @ rows.narrow(1, y, height) for y in range(side)]
    total = sum(sums[1:], sums[0]).permute(0, 4, 3, 1, 2).reshape(batch, channels * scale**2, height, width)
    return F.pixel_shuffle(total, scale).to(features.dtype)


def corner_pool(x: Tensor, dim: int, reverse: bool) -> Tensor:
    """ONNX has no running maximum, so each step doubles how far a pixel has looked."""
    length = x.size(dim)
    longest = length if isinstance(length, int) else LONGEST_SIDE
    lines, positions = x.to(accumulation_dtype(x)).transpose(0, dim), indices(length, x)
    for step in range((longest - 1).bit_length()):
        others = (positions + (2**step if reverse else -(2**step))).clamp(0, length - 1)
        lines = lines.maximum(lines.index_select(0, others))
    return lines.transpose(0, dim).to(x.dtype)
