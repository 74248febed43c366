"""RoIAlign on rotated regions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._bilinear import sample_clamped
from mmfoundation.ops._tensors import accumulation_dtype, as_pair
from mmfoundation.ops.rois._regions import (
    RegionAlign,
    check_pixel_count,
    check_regions,
    check_sampling_ratio,
    sample_steps,
    valid_rois,
)
from mmfoundation.utils import deprecated_api_warning

__all__ = ["RoIAlignRotated", "roi_align_rotated"]


def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: int | Sequence[int],
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """Average each rotated region of `input` over a grid of bins that turns with it.

    Sampling and its limits are as in `roi_align`, and a map has fewer than 2³¹ pixels.

    Args:
        input: (N, C, H, W) feature maps. Only they get a gradient.
        rois: (R, 6) rows of batch index, centre x, centre y, width, height and angle in radians. A bad
            row is treated as in `roi_align`.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `rois` to those of `input`.
        sampling_ratio: Samples along each side of a bin; 0 takes the bin's length, rounded up.
        aligned: As in `roi_align`.
        clockwise: Whether a positive angle turns clockwise in the image, from x towards y.

    Returns:
        (R, C, height, width), in the dtype of `input`.
    """
    height, width = as_pair("output_size", output_size)
    sampling = float(spatial_scale), sampling_ratio, bool(aligned), bool(clockwise)
    return _roi_align_rotated(input, rois, height, width, *sampling)


class RoIAlignRotated(nn.Module):
    """`roi_align_rotated` as a layer."""

    @deprecated_api_warning({"out_size": "output_size", "sample_num": "sampling_ratio"}, "RoIAlignRotated")
    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = aligned
        self.clockwise = clockwise

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        sampling = self.sampling_ratio, self.aligned, self.clockwise
        return roi_align_rotated(input, rois, self.output_size, self.spatial_scale, *sampling)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned", "clockwise"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _samples_near(
    middle: Tensor, reach: float, length: Tensor, bins: int, sampling_ratio: int
) -> tuple[Tensor, Tensor]:
    """The K positions along one side of a region that are within reach, and their (bins, K) weights."""
    bin_length = length / length.new_tensor(bins)
    bin_index = torch.arange(bins, dtype=length.dtype, device=length.device)[:, None]
    positions = -length / 2 + bin_index * bin_length + sample_steps(bin_length, sampling_ratio)
    near = (positions - middle).abs() <= reach
    is_in_bin = bin_index == bin_index.expand_as(near)[near]
    return positions[near], is_in_bin.to(length.dtype) / positions.size(1)


class _RoIAlignRotated(RegionAlign):
    name = kernel = "roi_align_rotated"

    @staticmethod
    def reference(
        input: Tensor,
        rois: Tensor,
        height: int,
        width: int,
        scale: float,
        sampling_ratio: int,
        aligned: bool,
        clockwise: bool,
    ) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        rois = rois.detach().to(maps.dtype)
        centres = rois[:, 1:3] * scale - (0.5 if aligned else 0.0)
        sides = rois[:, 3:5] * scale if aligned else (rois[:, 3:5] * scale).clamp(min=1)
        angles = -rois[:, 5] if clockwise else rois[:, 5]
        reach = math.hypot(*maps.shape[2:]) + 2  # No sample further from the map's origin counts.
        zeros = maps[:0].sum() + maps.new_zeros(maps.size(1), height, width)  # It has a gradient.
        images, pooled = maps.split(1), [zeros]
        for r, is_valid in enumerate(valid_rois(rois, len(maps))):
            if not is_valid:
                pooled.append(zeros)
                continue
            (x, y), cos, sin = centres[r], angles[r].cos(), angles[r].sin()
            v, rows = _samples_near(-y * cos - x * sin, reach, sides[r, 1], height, sampling_ratio)
            u, columns = _samples_near(y * sin - x * cos, reach, sides[r, 0], width, sampling_ratio)
            v = v[None, :, None]
            samples = sample_clamped(images[int(rois[r, 0])], v * cos - u * sin + y, v * sin + u * cos + x)
            pooled.append(rows @ samples[0] @ columns.T)
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    @staticmethod
    def check(
        input: Tensor, rois: Tensor, height: int, width: int, scale: float, ratio: int, *_: Any
    ) -> None:
        check_regions(input, rois, height, width, scale, columns=6)
        check_pixel_count(input)
        check_sampling_ratio(ratio)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        rois = torch.tensor(
            [[0, 12.5, 9.2, 19.1, 13.3, 0.6], [1, 3.0, 17.4, 11.7, 30.9, -2.1]], device=device
        )
        return torch.randn(2, 20, 12, 14, device=device), rois, 7, 5, 0.5, 0, True, True


_roi_align_rotated = _RoIAlignRotated()
