"""Sampling maps at points, as in PointRend. Relative points are (x, y), from 0 to 1 across a map or box."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.ops._tensors import accumulation_dtype, as_pair, check_tensor
from mmfoundation.ops.roi_align import roi_align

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
    check_tensor("input", input, ("N", "C", "H", "W"))
    is_grid = isinstance(points, Tensor) and points.dim() == 4
    sides = ("rows", "columns") if is_grid else ("P",)
    check_tensor("points", points, (input.size(0), *sides, 2), beside=input)
    if input.size(2) == 0 or input.size(3) == 0:
        raise ValueError(f"input must have a height and a width, but has the shape {tuple(input.shape)}")
    dtype = accumulation_dtype(input)  # grid_sample takes one dtype, and points must not be rounded to half.
    grid = 2 * (points if is_grid else points[:, :, None]).to(dtype) - 1
    samples = F.grid_sample(input.to(dtype), grid, align_corners=align_corners, **kwargs).to(input.dtype)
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
        self.spatial_scale = float(spatial_scale)
        self.aligned = aligned
        self.use_torchvision = False

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        check_tensor("features", features, ("N", "C", "H", "W"))
        check_tensor("rois", rois, ("R", 5), beside=features)
        rois = rois.detach().to(accumulation_dtype(features))
        corners = rois[:, 1:] * self.spatial_scale
        if not self.aligned:
            for axis, side in enumerate((features.size(3), features.size(2))):
                corners[:, axis::2] *= (side - 1) / max(side, 1)
            corners += 0.5
        # Outside a map RoIAlign repeats the edge, so give it an edge of zeros.
        return roi_align(
            F.pad(features, [1] * 4), torch.cat([rois[:, :1], corners + 1], 1), self.output_size, 1, 1
        )

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, aligned={self.aligned}"
