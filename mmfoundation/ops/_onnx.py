"""The ops in terms of standard ONNX operators. Each takes the arguments of its `Op`.

Sizes may be symbolic here, so nothing branches on one, or passes it to `len`, `int` or `range`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._onnx_graph import as_size, is_opset_before, node, unknown_size
from mmfoundation.ops._tensors import LONGEST_SIDE, accumulation_dtype

__all__ = ["carafe", "corner_pool", "deform_attn", "deform_conv", "nms", "rank", "roi_align"]

_OUTSIDE = -4.0  # As a pixel's position, or as a share of a map's side.


def rank(scores: Tensor) -> Tensor:
    """The sort becomes TopK, which keeps equal scores in their order. NaN must follow even -inf."""
    scores = scores.to(accumulation_dtype(scores))
    lowest = scores.masked_fill(scores == -torch.inf, torch.finfo(torch.float32).min)
    return lowest.masked_fill(scores.isnan(), -torch.inf).sort(descending=True).indices


def nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    limit: int,
) -> tuple[Tensor, Tensor]:
    if iou_threshold < 0:
        raise NotImplementedError("nms cannot be exported to ONNX with a negative iou_threshold")
    wide_scores = scores.to(accumulation_dtype(scores))
    order = rank(wide_scores)
    ranks = _indices(order.size(0), boxes)

    # ONNX would turn an inverted box round. An empty one overlaps nothing.
    low, high = boxes[order].float().split(2, 1)
    sides = high + offset - low
    is_proper = ((sides > 0) & (sides < torch.inf)).all(1, keepdim=True)
    corners = torch.cat([low, high + offset], 1).where(is_proper, 0)

    # A row for each class, so that boxes need no shifting apart. Zero keeps a box out of a row.
    merits = (order.size(0) - ranks).float()[None]
    if score_threshold > 0:
        merits = merits.where(wide_scores[order] > score_threshold, 0)
    if labels is not None:
        labels = labels.double() if labels.is_floating_point() else labels.long()
        merits = merits.where(labels.unique()[:, None] == labels[order], 0)

    settings = order.new_full((1,), limit), *(corners.new_full((1,), x) for x in (min(iou_threshold, 1), 0))
    count = unknown_size(boxes)
    integers: dict[str, Any] = dict(since=11, dtype=torch.int64)
    rows = node("NonMaxSuppression", corners[None], merits[None], *settings, shape=(count, 3), **integers)
    picked = node("Gather", rows, order.new_full((), 2), axis=1, shape=(count,), **integers)
    marked = node(
        "ScatterElements", torch.full_like(ranks, -1), picked, picked, shape=ranks.shape, **integers
    )
    is_kept = marked >= 0
    keep = order[is_kept & (is_kept.long().cumsum(0) <= limit)]
    return torch.cat([boxes[keep], scores[keep, None]], 1), keep


def roi_align(
    input: Tensor,
    rois: Tensor,
    height: int,
    width: int,
    scale: float,
    sampling_ratio: int,
    take_max: bool,
    aligned: bool,
) -> Tensor:
    maps = input.to(accumulation_dtype(input))
    images, corners = rois[:, 0].long(), rois[:, 1:].to(maps.dtype) * scale
    low, high = corners.where(corners.isfinite().all(1, keepdim=True), _OUTSIDE).split(2, 1)
    if not aligned:
        low, high = low + 0.5, high.maximum(low + 1) + 0.5
    elif sampling_ratio <= 0:
        high = high.maximum(low)  # Or onnxruntime would take a negative number of samples.
    settings = height, width, max(sampling_ratio, 0)
    if take_max:
        return _pool_samples(maps, images, low, high, *settings, take_max=True).to(input.dtype)
    pooled = _pool_means(maps, images, low, high, *settings)
    if aligned and is_opset_before(16):  # RoiAlign then widens a region to one pixel, so redo the thin ones.
        shortest = (high - low).amin(1)
        has_samples = shortest > (0 if sampling_ratio <= 0 else -torch.inf)
        thin = (has_samples & (shortest < 1)).nonzero()[:, 0]
        redone = _pool_samples(maps, images[thin], low[thin], high[thin], *settings, take_max=False)
        pooled = pooled.where(has_samples[:, None, None, None], 0).index_put((thin,), redone)
    return pooled.to(input.dtype)


def _pool_means(
    maps: Tensor, images: Tensor, low: Tensor, high: Tensor, height: int, width: int, ratio: int
) -> Tensor:
    corners = torch.cat([low, high], 1)
    is_old = is_opset_before(16)  # Pixels then have their centres at whole numbers.
    return node(
        "RoiAlign",
        *(maps, corners - 0.5 if is_old else corners, images),
        since=11,
        dtype=maps.dtype,
        shape=(images.size(0), maps.size(1), height, width),
        output_height=height,
        output_width=width,
        sampling_ratio=ratio,
        **({} if is_old else {"coordinate_transformation_mode": "half_pixel"}),
    )


def _pool_samples(
    maps: Tensor,
    images: Tensor,
    low: Tensor,
    high: Tensor,
    height: int,
    width: int,
    ratio: int,
    take_max: bool,
) -> Tensor:
    """Each sample becomes a region of its own. RoiAlign's own "max" is not over bilinear samples."""

    def along(axis: int, bins: int) -> tuple[Tensor, Tensor]:
        """(R, bins, samples) positions, and (R, 1, samples) weights. Spare samples repeat the last one."""
        start = low[:, axis, None, None]
        length = (high[:, axis, None, None] - start) / bins
        counts = torch.full_like(length, ratio) if ratio else length.ceil()
        most = ratio or as_size(F.pad(counts.flatten(), (0, 1), value=1).max().long())
        steps = _indices(most, maps).to(maps.dtype) + 0.5
        shares = steps.minimum(counts - 0.5) / counts.clamp(min=1)
        weights = (steps < counts).to(maps.dtype) / counts.clamp(min=1)
        return start + (_indices(bins, maps)[:, None] + shares) * length, weights

    (x, columns), (y, rows) = along(0, width), along(1, height)
    x, y, images = torch.broadcast_tensors(
        x[:, None, :, None], y[:, :, None, :, None], images[:, None, None, None, None]
    )
    points = torch.stack([x.flatten(), y.flatten()], 1)
    samples = _pool_means(maps, images.flatten(), points - 0.5, points + 0.5, 1, 1, 1)
    samples = samples.reshape(*x.shape, maps.size(1))
    weights = rows[:, :, None, :, None, None] * columns[:, :, None, None, :, None]
    if take_max:
        pooled = samples.amax((3, 4)).where(weights[:, :, :, 0, 0] > 0, 0)
    else:
        pooled = (samples * weights).sum((3, 4))
    return pooled.permute(0, 3, 1, 2)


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
        steps = _indices(kernel[axis], input)[:, None] * dilation[axis]
        return (steps + _indices(size[axis], input) * stride[axis] - padding[axis]).to(dtype) + 0.5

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
        pixels = start + _indices(height, value)[:, None] * width + _indices(width, value)
        samples = _sample(keys[:, :, pixels], locations[:, :, level])
        sums.append((samples * weights[:, None, :, level]).sum(3))
    total = sum(sums[1:], sums[0])
    return total.reshape(batch, heads * channels, total.size(2)).transpose(1, 2).to(value.dtype)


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
    lines, positions = x.to(accumulation_dtype(x)).transpose(0, dim), _indices(length, x)
    for step in range((longest - 1).bit_length()):
        others = (positions + (2**step if reverse else -(2**step))).clamp(0, length - 1)
        lines = lines.maximum(lines.index_select(0, others))
    return lines.transpose(0, dim).to(x.dtype)


def _indices(count: Any, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    """Bilinear samples at (x, y) from 0 to 1. GridSample leaves open what a point that is NaN gives."""
    return F.grid_sample(maps, 2 * points.where(points.abs() < -_OUTSIDE, _OUTSIDE) - 1, align_corners=False)
