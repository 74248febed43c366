"""What the ops on regions of interest share, with the rules of `csrc/include/mmf/roi.h`."""

import torch
from torch import Tensor

from mmfoundation.ops._tensors import LONGEST_SIDE, accumulation_dtype, check_range, check_tensor

__all__ = [
    "as_coordinates",
    "check_maps",
    "check_pixel_count",
    "check_regions",
    "check_sampling_ratio",
    "sample_steps",
    "valid_rois",
]

_MOST_SAMPLES = 1 << 16  # Along one side of a bin.


def check_maps(input: Tensor) -> None:
    check_tensor("input", input, ("N", "C", "H", "W"))
    for side in input.shape[2:]:
        check_range("the height and width of input", side, 1, LONGEST_SIDE)


def check_pixel_count(input: Tensor) -> None:
    """For kernels that number a map's pixels in 32 bits."""
    check_range("the height times the width of input", input.size(2) * input.size(3), 1, 2**31 - 1)


def check_regions(
    input: Tensor, rois: Tensor, height: int, width: int, scale: float, columns: int = 5
) -> None:
    check_maps(input)
    check_tensor("rois", rois, ("R", columns), beside=input)
    for side in (height, width):
        check_range("output_size", side, 1, LONGEST_SIDE)
    check_range("spatial_scale", scale, 0, 1e30)


def check_sampling_ratio(sampling_ratio: int) -> None:
    check_range("sampling_ratio", sampling_ratio, -1, 1024)


def as_coordinates(tensor: Tensor, input: Tensor) -> Tensor:
    """RoIs, boxes or offsets, as the kernels that sample `input` take them."""
    return tensor.to(accumulation_dtype(input)).contiguous()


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
