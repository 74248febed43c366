"""ReDet's rotation-invariant RoIAlign, for features that hold each channel at several orientations."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import accumulation_dtype, check_range, check_tensor, shape_only, widened_like
from mmfoundation.ops.rotated.roi_align_rotated import roi_align_rotated

__all__ = ["RiRoIAlignRotated", "riroi_align_rotated"]


def riroi_align_rotated(
    features: Tensor,
    rois: Tensor,
    out_size: int | Sequence[int],
    spatial_scale: float,
    num_samples: int = 0,
    num_orientations: int = 8,
    clockwise: bool = False,
) -> Tensor:
    """`roi_align_rotated` with `aligned=False`, which then turns the orientations by each region's angle.

    The channels of `features` come in groups of `num_orientations`. If an angle is k + f steps of
    2π / `num_orientations`, orientation o becomes 1 - f times orientation o - k, plus f times the one after
    that. `clockwise` changes only where the samples lie, and `num_samples` is the `sampling_ratio`.

    This mix jumps at whole steps, but ReDet's published weights were trained with it.
    """
    pooled = roi_align_rotated(features, rois, out_size, spatial_scale, num_samples, False, clockwise)
    return _turn_orientations(pooled, rois, num_orientations)


class RiRoIAlignRotated(nn.Module):
    """`riroi_align_rotated` as a layer."""

    def __init__(
        self,
        out_size: int | Sequence[int],
        spatial_scale: float,
        num_samples: int = 0,
        num_orientations: int = 8,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.out_size = out_size
        self.spatial_scale = float(spatial_scale)
        self.num_samples = int(num_samples)
        self.num_orientations = int(num_orientations)
        self.clockwise = clockwise

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        sampling = self.num_samples, self.num_orientations, self.clockwise
        return riroi_align_rotated(features, rois, self.out_size, self.spatial_scale, *sampling)

    def extra_repr(self) -> str:
        names = "out_size", "spatial_scale", "num_samples", "num_orientations", "clockwise"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _turned(kernels: Kernels, pooled: Tensor, rois: Tensor, orientations: int, transposed: bool) -> Tensor:
    output = pooled.new_empty(pooled.shape)
    rois = widened_like(rois, pooled)
    kernels.turn_orientations(pooled.contiguous(), rois, orientations, transposed, output)
    return output


class _TurnOrientations(Op):
    name = "riroi_turn_orientations"
    differentiable = ("pooled",)

    @staticmethod
    def reference(pooled: Tensor, rois: Tensor, orientations: int) -> Tensor:
        groups = pooled.to(accumulation_dtype(pooled)).unflatten(
            1, (pooled.size(1) // orientations, orientations)
        )
        angles = rois.detach()[:, 5, None, None, None, None].to(groups.dtype) * orientations
        steps = (angles.cpu().double() / math.tau).to(angles).nan_to_num(0, 0, 0)  # MPS has no float64.
        own = torch.arange(orientations, device=pooled.device)[:, None, None]
        sources = (own - steps.floor().fmod(orientations).long()).expand_as(groups)
        first, second = (groups.gather(2, (sources + step) % orientations) for step in (0, 1))
        return first.lerp(second, steps - steps.floor()).flatten(1, 2).to(pooled.dtype).contiguous()

    @staticmethod
    def check(pooled: Tensor, rois: Tensor, orientations: int) -> None:
        check_tensor("pooled", pooled, ("R", "C", "h", "w"))
        check_tensor("rois", rois, (pooled.size(0), 6), beside=pooled)
        check_range("num_orientations", orientations, 1, 1 << 16)
        if pooled.size(1) % orientations:
            raise ValueError(
                f"features must have a multiple of {orientations} channels, one for each orientation, "
                f"but has {pooled.size(1)}"
            )

    @staticmethod
    def fake(pooled: Tensor, rois: Tensor, orientations: int) -> Tensor:
        return pooled.new_empty(pooled.shape)

    @staticmethod
    def forward(kernels: Kernels, pooled: Tensor, rois: Tensor, orientations: int) -> Tensor:
        return _turned(kernels, pooled, rois, orientations, transposed=False)

    def saved(self, pooled: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(pooled), *others

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        pooled: Tensor,
        rois: Tensor,
        orientations: int,
    ) -> tuple[Tensor]:
        return (_turned(kernels, grad, rois, orientations, transposed=True),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(3, 72, 5, 7, device=device), 4 * torch.randn(3, 6, device=device), 8


_turn_orientations = _TurnOrientations()
