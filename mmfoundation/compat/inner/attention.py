"""`multi_scale_deformable_attn_pytorch` as forks call it."""

from typing import Any

from torch import Tensor

from mmfoundation.ops.deformable.multi_scale_deform_attn import (
    multi_scale_deformable_attn_pytorch as _on_grid_sample,
)

__all__ = ["multi_scale_deformable_attn_pytorch"]


def multi_scale_deformable_attn_pytorch(*args: Any, **kwargs: Any) -> Tensor:
    """Takes `value, value_spatial_shapes, sampling_locations, attention_weights`.

    Layers copied from mmcv 1.3 give it the six arguments of `MultiScaleDeformableAttnFunction` instead. The
    other two, the levels' starts and `im2col_step`, say nothing new.
    """
    if len(args) == 6:
        args = args[:2] + args[3:5]
    return _on_grid_sample(*args, **kwargs)
