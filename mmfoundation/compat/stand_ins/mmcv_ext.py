"""`mmcv._ext`, mmcv's compiled module, for forks that call its kernels from autograd functions of their own.

Deformable attention, voxels and 3D NMS run on our ops. Any other name is a placeholder, which fails when it
is called.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mmfoundation.compat.placeholders import any_name
from mmfoundation.compat.stand_ins import deformable_attention
from mmfoundation.compat.stand_ins.buffers import keep_sorted
from mmfoundation.compat.stand_ins.voxels import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
)
from mmfoundation.ops import get_compiler_version, get_compiling_cuda_version, nms3d
from mmfoundation.ops._tensors import check_tensor

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize_forward",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "hard_voxelize_forward",
    "iou3d_nms3d_forward",
    "ms_deform_attn_backward",
    "ms_deform_attn_forward",
]


def ms_deform_attn_forward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    """`multi_scale_deformable_attention`, with no graph."""
    return deformable_attention.ms_deform_attn_forward(
        value,
        value_spatial_shapes,
        value_level_start_index,
        sampling_locations,
        attention_weights,
        im2col_step,
    )


@torch.no_grad()
def ms_deform_attn_backward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_sampling_loc: Tensor,
    grad_attn_weight: Tensor,
    im2col_step: int,
) -> None:
    """Add its gradient to `grad_value`, and write theirs into `grad_sampling_loc` and `grad_attn_weight`."""
    args = value, value_spatial_shapes, value_level_start_index, sampling_locations, attention_weights
    grads = deformable_attention.ms_deform_attn_backward(*args, grad_output, im2col_step)
    buffers = dict(
        grad_value=grad_value, grad_sampling_loc=grad_sampling_loc, grad_attn_weight=grad_attn_weight
    )
    for (name, buffer), grad in zip(buffers.items(), grads, strict=True):
        check_tensor(name, buffer, grad.shape, beside=value)
    grad_value.add_(grads[0])
    grad_sampling_loc.copy_(grads[1])
    grad_attn_weight.copy_(grads[2])


def iou3d_nms3d_forward(boxes: Tensor, keep: Tensor, keep_num: Tensor, nms_overlap_thresh: float) -> None:
    """For (N, 7) boxes that come best first, write the indices that `nms3d` keeps, and their number."""
    keep_num.fill_(keep_sorted(nms3d, boxes, keep, nms_overlap_thresh))


if not TYPE_CHECKING:  # a type checker would take every name to exist
    __getattr__ = any_name("mmcv._ext", "mmcv._ext has few of its raw kernels; call the op in mmcv.ops")
