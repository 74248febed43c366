"""`voxel_layer`, on any device. mmcv adopted its kernels with their arguments in another order."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmfoundation.compat.stand_ins.voxels import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
)

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize",
    "hard_voxelize",
]


def hard_voxelize(
    points: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> int:
    """`hard_voxelize_forward`, which returns the number of voxels."""
    count = torch.zeros((), dtype=torch.long)
    buffers = voxels, coors, num_points_per_voxel, count
    hard_voxelize_forward(
        points, voxel_size, coors_range, *buffers, max_points, max_voxels, NDim, deterministic
    )
    return int(count)


def dynamic_voxelize(
    points: Tensor, coors: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float], NDim: int = 3
) -> None:
    """`dynamic_voxelize_forward`."""
    dynamic_voxelize_forward(points, voxel_size, coors_range, coors, NDim)
