"""The raw voxel kernels of `mmcv._ext`, on any device. Callers bring their own autograd functions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.compat.stand_ins.buffers import fill, fill_start
from mmfoundation.ops._tensors import INTEGERS, check_choice, check_tensor
from mmfoundation.ops.voxels.scatter_points import group_by_voxel

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
]

_Numbers = Tensor | Sequence[float]
_REDUCTIONS = "max", "mean", "sum"


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: _Numbers,
    coors_range: _Numbers,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> None:
    """Write the results of `voxelization` into the first rows of the buffers, and their number."""
    check_choice("NDim", NDim, (3,))
    if min(max_points, max_voxels) < 0:
        raise ValueError(f"max_points and max_voxels must not be negative, got {max_points} and {max_voxels}")
    results = ops.voxelization(
        points, _listed(voxel_size), _listed(coors_range), max_points, max_voxels, deterministic
    )
    buffers = dict(voxels=voxels, coors=coors, num_points_per_voxel=num_points_per_voxel)
    for (name, buffer), result in zip(buffers.items(), results, strict=True):
        fill_start(name, buffer, result)
    voxel_num.fill_(len(results[0]))


def dynamic_voxelize_forward(
    points: Tensor, voxel_size: _Numbers, coors_range: _Numbers, coors: Tensor, NDim: int = 3
) -> None:
    """Write each point's (z, y, x) cell, or -1 thrice if it lies outside."""
    check_choice("NDim", NDim, (3,))
    fill("coors", coors, ops.voxelization(points, _listed(voxel_size), _listed(coors_range), -1, -1))


@torch.no_grad()
def dynamic_point_to_voxel_forward(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    """The two results of `dynamic_scatter`, each point's voxel or -1, and each voxel's number of points."""
    check_choice("reduce_type", reduce_type, _REDUCTIONS)
    check_tensor("feats", feats, ("N", "C"))
    check_tensor("coors", coors, (len(feats), "D"), dtypes=INTEGERS, beside=feats)
    groups = group_by_voxel(coors)
    return [groups.reduce(feats, reduce_type), groups.cells, groups.voxel_of_point, groups.counts]


@torch.no_grad()
def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_reduced_feats: Tensor,
    feats: Tensor,
    reduced_feats: Tensor,
    coors_idx: Tensor,
    reduce_count: Tensor,
    reduce_type: str,
) -> None:
    """Write the gradient of `feats`. That of a maximum goes to the first point that has it."""
    check_choice("reduce_type", reduce_type, _REDUCTIONS)
    check_tensor("feats", feats, ("N", "C"))
    check_tensor("reduced_feats", reduced_feats, ("M", feats.size(1)), beside=feats)
    check_tensor("grad_reduced_feats", grad_reduced_feats, reduced_feats.shape, beside=feats)
    check_tensor("coors_idx", coors_idx, feats.shape[:1], dtypes=INTEGERS, beside=feats)
    check_tensor("reduce_count", reduce_count, reduced_feats.shape[:1], dtypes=INTEGERS, beside=feats)
    if reduce_type == "mean":
        grad_reduced_feats = grad_reduced_feats / reduce_count[:, None]
    groups = group_by_voxel(coors_idx[:, None])
    with torch.enable_grad():
        leaf = feats.detach().requires_grad_()
        reduced = groups.reduce(leaf, "max" if reduce_type == "max" else "sum")
    (grad,) = torch.autograd.grad(reduced, leaf, grad_reduced_feats[groups.cells[:, 0]])
    fill("grad_feats", grad_feats, grad)


def _listed(numbers: _Numbers) -> Sequence[float]:
    return numbers.tolist() if isinstance(numbers, Tensor) else numbers
