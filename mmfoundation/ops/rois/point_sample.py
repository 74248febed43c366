"""Sampling maps at points, as in PointRend. Relative points are (x, y), from 0 to 1 across a map or box."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.ops._bilinear import sample_padded
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    LONGEST_SIDE,
    accumulation_dtype,
    as_dtype,
    as_pair,
    check_range,
    check_tensor,
    empty_gradient,
    shape_only,
    widened_like,
)
from mmfoundation.ops.rois import _onnx
from mmfoundation.ops.rois._regions import RegionAlign, check_maps, check_regions
from mmfoundation.ops.rois.roi_align import _roi_align

__all__ = [
    "SimpleRoIAlign",
    "abs_img_point_to_rel_img_point",
    "point_sample",
    "rel_roi_point_to_abs_img_point",
    "rel_roi_point_to_rel_img_point",
]


def point_sample(input: Tensor, points: Tensor, align_corners: bool = False, **kwargs: Any) -> Tensor:
    """`grid_sample`, at relative points.

    Args:
        input: (N, C, H, W) maps.
        points: (N, P, 2) or (N, rows, columns, 2), in any floating dtype.
        align_corners: Whether 0 and 1 are the centres of the outermost pixels, rather than their edges.
        **kwargs: The `mode` and `padding_mode` of `grid_sample`.

    Returns:
        (N, C, P) or (N, C, rows, columns), in the dtype of `input`.
    """
    check_maps(input)
    is_grid = isinstance(points, Tensor) and points.dim() == 4
    sides = ("rows", "columns") if is_grid else ("P",)
    check_tensor("points", points, (input.size(0), *sides, 2), beside=input)
    grid = points if is_grid else points[:, :, None]
    if not kwargs and _suits_kernels(input, grid):
        samples = _point_sample(input, grid, bool(align_corners))
    else:
        dtype = accumulation_dtype(input)  # grid_sample takes one dtype, and points are not rounded to half.
        grid = torch.rsub(as_dtype(grid, dtype), -1, alpha=-2)  # 2 * grid - 1, in one pass.
        samples = F.grid_sample(as_dtype(input, dtype), grid, align_corners=align_corners, **kwargs)
        samples = as_dtype(samples, input.dtype)
    return samples if is_grid else samples.squeeze(3)


def rel_roi_point_to_abs_img_point(rois: Tensor, rel_roi_points: Tensor) -> Tensor:
    """Turn (R, P, 2) points relative to regions into pixels, in at least float32 and without gradients.

    `rois` has rows of x1, y1, x2, y2, which may follow a batch index.
    """
    has_index = isinstance(rois, Tensor) and rois.shape[-1:] == (5,)
    check_tensor("rois", rois, ("R", 5 if has_index else 4))
    check_tensor("rel_roi_points", rel_roi_points, (rois.size(0), "P", 2), beside=rois)
    low, high = rois.detach()[:, None, -4:].to(accumulation_dtype(rois)).split(2, -1)
    return rel_roi_points.detach() * (high - low) + low


def abs_img_point_to_rel_img_point(
    abs_img_points: Tensor, img: Sequence[int] | Tensor, spatial_scale: float = 1.0
) -> Tensor:
    """Turn (..., 2) pixels into points relative to `img`: (N, C, H, W) maps, or their (H, W).

    `spatial_scale` takes the pixels to those of `img`.
    """
    is_maps = isinstance(img, Tensor)
    shape = img.shape if isinstance(img, Tensor) else tuple(img)
    if len(shape) != (4 if is_maps else 2):
        raise ValueError(f"img must be (N, C, H, W) maps or a height and a width, but got {tuple(shape)}")
    if abs_img_points.shape[-1:] != (2,):
        raise ValueError(
            f"abs_img_points must have the shape (..., 2), but got {tuple(abs_img_points.shape)}"
        )
    x, y = abs_img_points.to(accumulation_dtype(abs_img_points)).unbind(-1)
    return torch.stack([x / shape[-1], y / shape[-2]], -1) * spatial_scale


def rel_roi_point_to_rel_img_point(
    rois: Tensor, rel_roi_points: Tensor, img: Sequence[int] | Tensor, spatial_scale: float = 1.0
) -> Tensor:
    """`rel_roi_point_to_abs_img_point`, and then `abs_img_point_to_rel_img_point`."""
    pixels = rel_roi_point_to_abs_img_point(rois, rel_roi_points)
    return abs_img_point_to_rel_img_point(pixels, img, spatial_scale)


class SimpleRoIAlign(nn.Module):
    """RoIAlign with one sample in the middle of each bin, from maps that are surrounded by zeros.

    It gives what `point_sample` does with `align_corners=not aligned`. Arguments are as in `roi_align`.
    """

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float, aligned: bool = True) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        check_range("output_size", min(self.output_size), 1, LONGEST_SIDE)
        self.spatial_scale = float(spatial_scale)
        self.aligned = aligned
        self.use_torchvision = False

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return _simple_roi_align(features, rois, *self.output_size, self.spatial_scale, bool(self.aligned))

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, aligned={self.aligned}"


def _faded(
    align: Callable[..., Tensor],
    input: Tensor,
    rois: Tensor,
    height: int,
    width: int,
    scale: float,
    aligned: bool,
) -> Tensor:
    """SimpleRoIAlign by way of `align`, which takes the arguments of RoIAlign's op."""
    rois = rois.detach().to(accumulation_dtype(input))
    # Nothing is written through a view here: the TorchScript exporter would leave that out of its graph.
    xs, ys = rois[:, 1::2] * scale, rois[:, 2::2] * scale
    if not aligned:
        ys, xs = (
            ends * ((side - 1) / side) + 0.5 for ends, side in zip((ys, xs), input.shape[2:], strict=True)
        )
    fades = []
    for ends, side, bins in zip((ys, xs), input.shape[2:], (height, width), strict=True):
        middles = torch.linspace(0.5 / bins, 1 - 0.5 / bins, bins, dtype=rois.dtype, device=rois.device)
        from_centre = (ends[:, :1].lerp(ends[:, 1:], middles) - side / 2).abs()
        fades.append(((side + 1) / 2 - from_centre).clamp(0, 1).nan_to_num(0))
    # Beyond the outermost pixel RoIAlign repeats its value, where these samples fade to zero.
    rois = torch.cat([rois[:, :1], torch.stack([xs, ys], 2).flatten(1)], 1)
    pooled = align(input.to(rois.dtype), rois, height, width, 1.0, 1, False, True)
    return (pooled * (fades[0][:, None, :, None] * fades[1][:, None, None])).to(input.dtype)


class _SimpleRoIAlign(RegionAlign):
    name, kernel = "simple_roi_align", "roi_align"
    onnx = staticmethod(partial(_faded, _onnx.roi_align))

    @staticmethod
    def reference(
        input: Tensor, rois: Tensor, height: int, width: int, scale: float, aligned: bool
    ) -> Tensor:
        return _faded(_roi_align.reference, input, rois, height, width, scale, aligned)

    @staticmethod
    def check(input: Tensor, rois: Tensor, height: int, width: int, scale: float, aligned: bool) -> None:
        check_regions(input, rois, height, width, scale)

    def kernel_settings(self, settings: tuple[Any, ...]) -> tuple[Any, ...]:
        scale, aligned = settings
        return scale, 1, False, aligned, True  # One sample a bin, no maximum, and SimpleRoIAlign's rule.

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return *_roi_align.example(device)[:5], False


def _suits_kernels(input: Tensor, points: Tensor) -> bool:
    """They first copy the maps to channels-last, which pays for many channels at enough points."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        return False  # The choice would tie the graph to these sizes.
    channels, height, width = input.shape[1:]
    pays = channels >= 8 and channels % 4 == 0 and 32 * points.size(1) * points.size(2) >= height * width
    return pays and (input.is_cpu or input.is_cuda) and not points.requires_grad


class _PointSample(Op):
    name = "point_sample"
    differentiable = ("input",)
    atomic_backward = True

    @staticmethod
    def reference(input: Tensor, points: Tensor, align_corners: bool) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        x, y = (
            along * (side - 1) if align_corners else along * side - 0.5
            for along, side in zip(
                points.detach().to(maps.dtype).unbind(3), (maps.size(3), maps.size(2)), strict=True
            )
        )
        return sample_padded(maps, y, x).to(input.dtype).contiguous()

    @staticmethod
    def check(input: Tensor, points: Tensor, align_corners: bool) -> None:
        check_maps(input)
        check_tensor("points", points, (input.size(0), "rows", "columns", 2), beside=input)
        if input.size(1) % 4:
            raise ValueError(f"input must have a multiple of 4 channels, but has {input.size(1)}")

    @staticmethod
    def fake(input: Tensor, points: Tensor, align_corners: bool) -> Tensor:
        return input.new_empty((*input.shape[:2], *points.shape[1:3]))

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, points: Tensor, align_corners: bool) -> Tensor:
        output = _PointSample.fake(input, points, align_corners)
        kernels.point_sample(input, widened_like(points, input), align_corners, output)
        return output

    def saved(self, input: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(input), *others

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        input: Tensor,
        points: Tensor,
        align_corners: bool,
    ) -> tuple[Tensor]:
        grad_input, points = empty_gradient(input), widened_like(points, input)
        kernels.point_sample_backward(grad.contiguous(), points, align_corners, grad_input)
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return (
            torch.randn(2, 20, 5, 9, device=device),
            1.4 * torch.rand(2, 5, 7, 2, device=device) - 0.2,
            False,
        )


_point_sample, _simple_roi_align = _PointSample(), _SimpleRoIAlign()
