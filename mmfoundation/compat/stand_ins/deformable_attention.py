"""Deformable DETR's compiled extension, `MultiScaleDeformableAttention`, on our kernels.

Its callers bring their own autograd function, so nothing here records a graph. `im2col_step` changes nothing.
"""

import torch
from torch import Tensor

from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.deformable.multi_scale_deform_attn import (
    _by_level,
    _deform_attn,
    multi_scale_deformable_attention,
)

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


@torch.no_grad()
def ms_deform_attn_forward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    im2col_step: int,
) -> Tensor:
    """`multi_scale_deformable_attention`."""
    return multi_scale_deformable_attention(
        value, spatial_shapes, level_start_index, sampling_loc, attn_weight
    )


@torch.no_grad()
def ms_deform_attn_backward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    """The gradients of `value`, `sampling_loc` and `attn_weight`."""
    args = value, spatial_shapes, level_start_index, sampling_loc, _by_level(attn_weight, sampling_loc)
    _deform_attn.check(*args)  # The backward kernels trust their arguments, which a forward has checked.
    batch, _, heads, channels = value.shape
    check_tensor("grad_output", grad_output, (batch, sampling_loc.size(1), heads * channels), beside=value)
    *grads, grad_weights = torch.ops.mmfoundation.deform_attn_backward(
        grad_output.to(value.dtype), [True] * 3, *args
    )
    return [*grads, grad_weights.reshape(attn_weight.shape)]
