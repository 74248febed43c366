"""R3Det's feature refinement: each pixel takes in the features at its own rotated box."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._bilinear import sample_clamped
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    check_choice,
    check_range,
    check_tensor,
    empty_gradient,
    shape_only,
    widened_like,
)
from mmfoundation.ops.rois._regions import check_maps, check_pixel_count

__all__ = ["rotated_feature_align"]


def rotated_feature_align(
    features: Tensor, best_rbboxes: Tensor, spatial_scale: float = 1 / 8, points: int = 1
) -> Tensor:
    """Add to each pixel the bilinear samples at its box's centre, and with `points=5`, at its corners.

    Samples at the edge are as in `roi_align`, and one that is not finite adds nothing.

    Args:
        features: (N, C, H, W) maps. Only they get a gradient.
        best_rbboxes: (N, H, W, 5), (N, H * W, 5) or (N * H * W, 5) boxes, one for each pixel: centre y,
            centre x, width, height and a clockwise angle in radians. The row comes first, as in mmcv.
        spatial_scale: Takes the coordinates of the boxes to those of `features`, where pixel i lies at i.
        points: 1 or 5.

    Returns:
        (N, C, H, W), in the dtype of `features`.
    """
    check_choice("points", points, (1, 5))
    check_tensor("features", features, ("N", "C", "H", "W"))
    batch, _, height, width = features.shape
    shapes = {2: (batch * height * width, 5), 3: (batch, height * width, 5), 4: (batch, height, width, 5)}
    shape = shapes.get(getattr(best_rbboxes, "ndim", 4), shapes[4])
    check_tensor("best_rbboxes", best_rbboxes, shape, beside=features)
    return _rotated_feature_align(
        features, best_rbboxes.reshape(shapes[4]), float(spatial_scale), points == 5
    )


class _RotatedFeatureAlign(Op):
    name = "rotated_feature_align"
    differentiable = ("input",)
    atomic_backward = True

    @staticmethod
    def reference(input: Tensor, boxes: Tensor, scale: float, with_corners: bool) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        boxes = boxes.detach().to(maps.dtype)
        y, x, width, height = (boxes[..., :4] * scale).unbind(3)
        total = maps + sample_clamped(maps, y, x)
        if with_corners:
            cos, sin = boxes[..., 4].cos(), boxes[..., 4].sin()
            for u in (-width / 2, width / 2):
                for v in (-height / 2, height / 2):
                    total = total + sample_clamped(maps, y + u * sin + v * cos, x + u * cos - v * sin)
        return total.to(input.dtype).contiguous()

    @staticmethod
    def check(input: Tensor, boxes: Tensor, scale: float, with_corners: bool) -> None:
        check_maps(input)
        check_pixel_count(input)
        check_tensor("boxes", boxes, (input.size(0), *input.shape[2:], 5), beside=input)
        check_range("spatial_scale", scale, 0, 1e30)

    @staticmethod
    def fake(input: Tensor, *_: Any) -> Tensor:
        return input.new_empty(input.shape)

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, boxes: Tensor, *sampling: Any) -> Tensor:
        output = _RotatedFeatureAlign.fake(input)
        kernels.rotated_feature_align(input, widened_like(boxes, input), *sampling, output)
        return output

    def saved(self, input: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(input), *others

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, boxes: Tensor, *sampling: Any
    ) -> tuple[Tensor]:
        grad_input, boxes = empty_gradient(input), widened_like(boxes, input)
        kernels.rotated_feature_align_backward(grad.contiguous(), boxes, *sampling, grad_input)
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 20, 5, 9, device=device), 14 * torch.rand(2, 5, 9, 5, device=device), 0.5, True


_rotated_feature_align = _RotatedFeatureAlign()
