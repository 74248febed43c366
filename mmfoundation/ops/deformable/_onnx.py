"""These ops in terms of standard ONNX operators, by the rules in `mmfoundation.ops._onnx_graph`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._onnx_graph import OUTSIDE, as_size, indices
from mmfoundation.ops._tensors import accumulation_dtype

__all__ = ["deform_attn", "deform_conv"]


def deform_conv(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    deform_groups: int,
) -> Tensor:
    dtype = accumulation_dtype(input)
    (batch, channels, *sides), size, kernel = input.shape, offset.shape[2:], weight.shape[2:]
    count, taps = batch * deform_groups, kernel[0] * kernel[1]

    def centres(axis: int) -> Tensor:
        """(taps, outputs) along one axis, before the offsets."""
        steps = indices(kernel[axis], input)[:, None] * dilation[axis]
        return (steps + indices(size[axis], input) * stride[axis] - padding[axis]).to(dtype) + 0.5

    shifts = offset.to(dtype).reshape(count, *kernel, 2, *size)
    y = (centres(0)[:, None, :, None] + shifts[:, :, :, 0]) / sides[0]
    x = (centres(1)[:, None] + shifts[:, :, :, 1]) / sides[1]
    maps = input.to(dtype).reshape(count, channels // deform_groups, *sides)
    columns = _sample(maps, torch.stack([x, y], 5).reshape(count, taps, size[0] * size[1], 2))
    if mask is not None:
        columns = columns * mask.to(dtype).reshape(count, 1, taps, size[0] * size[1])
    columns = columns.reshape(batch, channels * taps, *size)
    filters = weight.to(dtype).flatten(1)[:, :, None, None]
    return F.conv2d(columns, filters, None if bias is None else bias.to(dtype), groups=groups).to(input.dtype)


def deform_attn(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    dtype = accumulation_dtype(value)
    batch, _, heads, channels = value.shape
    keys = value.to(dtype).permute(0, 2, 3, 1).flatten(0, 1)
    locations, weights = (each.to(dtype).transpose(1, 2).flatten(0, 1) for each in (locations, weights))
    sums = []
    levels = zip(shapes.long().unbind(), starts.long().flatten().unbind(), strict=False)
    for level, (shape, start) in enumerate(levels):
        height, width = as_size(shape[0]), as_size(shape[1])
        pixels = start + indices(height, value)[:, None] * width + indices(width, value)
        samples = _sample(keys[:, :, pixels], locations[:, :, level])
        sums.append((samples * weights[:, None, :, level]).sum(3))
    total = sum(sums[1:], sums[0])
    return total.reshape(batch, heads * channels, total.size(2)).transpose(1, 2).to(value.dtype)


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """Bilinear samples at (x, y) from 0 to 1. GridSample leaves open what a point that is NaN gives."""
    return F.grid_sample(maps, 2 * points.where(points.abs() < -OUTSIDE, OUTSIDE) - 1, align_corners=False)
