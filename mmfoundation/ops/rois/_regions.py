"""What the ops on regions of interest share, with the rules of `csrc/include/mmf/roi.h`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    LONGEST_SIDE,
    check_range,
    check_tensor,
    empty_gradient,
    shape_only,
    widened_like,
)

__all__ = [
    "RegionAlign",
    "RegionPooling",
    "check_maps",
    "check_pixel_count",
    "check_regions",
    "check_sampling_ratio",
    "sample_steps",
    "valid_rois",
]

_MOST_SAMPLES = 1 << 16  # Along one side of a bin.


class RegionPooling(Op):
    """An op of `(input, rois, height, width, *settings)` that gives (R, C, height, width)."""

    differentiable = ("input",)
    atomic_backward = True

    @staticmethod
    def fake(input: Tensor, rois: Tensor, height: int, width: int, *_: Any) -> Tensor:
        return input.new_empty(rois.shape[0], input.shape[1], height, width)


class RegionAlign(RegionPooling):
    """One that interpolates, with the kernels `<kernel>` and `<kernel>_backward`."""

    kernel: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self._backward_kernel = f"{self.kernel}_backward"

    def kernel_settings(self, settings: tuple[Any, ...]) -> tuple[Any, ...]:
        """What the kernels take between the RoIs and the tensor that they fill."""
        return settings

    def forward(  # type: ignore[override]
        self, kernels: Kernels, input: Tensor, rois: Tensor, height: int, width: int, *settings: Any
    ) -> Tensor:
        output = self.fake(input, rois, height, width)
        getattr(kernels, self.kernel)(
            input, widened_like(rois, input), *self.kernel_settings(settings), output
        )
        return output

    def saved(self, input: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(input), *others

    def backward(  # type: ignore[override]
        self,
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        input: Tensor,
        rois: Tensor,
        *others: Any,
    ) -> tuple[Tensor]:
        grad_input, settings = empty_gradient(input), self.kernel_settings(others[2:])
        scatter = getattr(kernels, self._backward_kernel)
        scatter(grad.contiguous(), input, widened_like(rois, input), *settings, grad_input)
        return (grad_input,)


def check_maps(input: Tensor) -> None:
    _, _, height, width = check_tensor("input", input, ("N", "C", "H", "W"))
    _check_sides("the height and width of input", height, width)


def _check_sides(name: str, height: int, width: int) -> None:
    if not (type(height) is type(width) is int and 0 < height <= LONGEST_SIDE and 0 < width <= LONGEST_SIDE):
        check_range(name, height, 1, LONGEST_SIDE)
        check_range(name, width, 1, LONGEST_SIDE)


def check_pixel_count(input: Tensor) -> None:
    """For kernels that number a map's pixels in 32 bits."""
    check_range("the height times the width of input", input.size(2) * input.size(3), 1, 2**31 - 1)


def check_regions(
    input: Tensor, rois: Tensor, height: int, width: int, scale: float, columns: int = 5
) -> None:
    check_maps(input)
    check_tensor("rois", rois, ("R", columns), beside=input)
    _check_sides("output_size", height, width)
    check_range("spatial_scale", scale, 0, 1e30)


def check_sampling_ratio(sampling_ratio: int) -> None:
    check_range("sampling_ratio", sampling_ratio, -1, 1024)


def valid_rois(rois: Tensor, batch: int) -> Tensor:
    """Which RoIs are finite and name an image."""
    return rois.isfinite().all(1) & (rois[:, 0] >= 0) & (rois[:, 0] < batch)


def sample_steps(bin_length: Tensor, sampling_ratio: int) -> Tensor:
    """How far each of a bin's samples lies from its start, along one axis."""
    samples = sampling_ratio
    if samples <= 0:
        samples = int(bin_length.nan_to_num(0).ceil().clamp(0, _MOST_SAMPLES))
    index = torch.arange(samples, dtype=bin_length.dtype, device=bin_length.device)
    return (index + 0.5) * bin_length / bin_length.new_tensor(samples)
