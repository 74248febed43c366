"""These ops in terms of standard ONNX operators, by the rules in `mmfoundation.ops._onnx_graph`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._onnx_graph import OUTSIDE, as_size, indices, is_opset_before, node
from mmfoundation.ops._tensors import accumulation_dtype

__all__ = ["roi_align"]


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
    low, high = corners.where(corners.isfinite().all(1, keepdim=True), OUTSIDE).split(2, 1)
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
        steps = indices(most, maps).to(maps.dtype) + 0.5
        shares = steps.minimum(counts - 0.5) / counts.clamp(min=1)
        weights = (steps < counts).to(maps.dtype) / counts.clamp(min=1)
        return start + (indices(bins, maps)[:, None] + shares) * length, weights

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
