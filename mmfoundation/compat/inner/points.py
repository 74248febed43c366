"""The helpers of mmcv's `point_sample`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmfoundation.ops._bilinear import sample_padded
from mmfoundation.ops._tensors import accumulation_dtype, check_tensor

__all__ = ["bilinear_grid_sample", "denormalize", "generate_grid", "get_shape_from_feature_map", "normalize"]


def normalize(grid: Tensor) -> Tensor:
    """From the range [-1, 1] to [0, 1]."""
    return (grid + 1) / 2


def denormalize(grid: Tensor) -> Tensor:
    """From the range [0, 1] to [-1, 1]."""
    return 2 * grid - 1


def generate_grid(num_grid: int, size: Sequence[int], device: torch.device | str) -> Tensor:
    """The centres of a (height, width) grid's cells, row by row: (num_grid, cells, 2) x and y from 0 to 1."""
    ys, xs = ((torch.arange(side, device=device) + 0.5) / side for side in size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).view(1, -1, 2).expand(num_grid, -1, -1)


def get_shape_from_feature_map(x: Tensor) -> Tensor:
    """The width and height of (N, C, H, W) maps, as (1, 1, 2) floats."""
    return torch.tensor([[[x.size(3), x.size(2)]]], dtype=torch.float32, device=x.device)


def bilinear_grid_sample(im: Tensor, grid: Tensor, align_corners: bool = False) -> Tensor:
    """`grid_sample` with its defaults, made of gathers: for exporters that have no such operator."""
    check_tensor("im", im, ("N", "C", "H", "W"))
    check_tensor("grid", grid, (im.size(0), "rows", "columns", 2), beside=im)
    dtype = accumulation_dtype(im)
    x, y = (
        along * (side - 1) if align_corners else along * side - 0.5
        for along, side in zip(normalize(grid.to(dtype)).unbind(3), (im.size(3), im.size(2)), strict=True)
    )
    return sample_padded(im.to(dtype), y, x).to(im.dtype)
