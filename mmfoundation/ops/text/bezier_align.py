"""BezierAlign, from ABCNet: pooling that straightens a curved line of text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._bilinear import sample_clamped
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    as_dtype,
    as_pair,
    gradient_format,
    shape_only,
    widened_like,
)
from mmfoundation.ops.rois._regions import (
    RegionPooling,
    check_pixel_count,
    check_regions,
    check_sampling_ratio,
    sample_steps,
    valid_rois,
)

__all__ = ["BezierAlign", "bezier_align"]


def bezier_align(
    input: Tensor,
    beziers: Tensor,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
) -> Tensor:
    """Average `input` over a grid of bins that follows two cubic Bezier curves.

    Bin (i, j) is centred j / width along the curves, and i / height of the way from the top one to the bottom
    one. It stays upright. The bins of a row are together as wide as the ends of a curve are apart in x, and
    those of a column as high as these are apart in y. Of the two curves, the larger distance counts.

    Args:
        input: (N, C, H, W) feature maps. Only they get a gradient.
        beziers: (R, 17) rows of a batch index and eight (x, y) control points: the top curve from left to
            right, then the bottom one from right to left. A bad row is treated as in `roi_align`.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `beziers` to those of `input`.
        sampling_ratio: Samples along each side of a bin; 0 takes the bin's length, rounded up. The bins of
            exactly level text have no height if `aligned`, so 0 then gives zeros.
        aligned: As in `roi_align`.

    Returns:
        (R, C, height, width), in the dtype of `input`.
    """
    height, width = as_pair("output_size", output_size)
    return _bezier_align(input, beziers, height, width, float(spatial_scale), sampling_ratio, bool(aligned))


class BezierAlign(nn.Module):
    """`bezier_align` as a layer."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = True,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = aligned

    def forward(self, input: Tensor, beziers: Tensor) -> Tensor:
        sampling = self.spatial_scale, self.sampling_ratio, self.aligned
        return bezier_align(input, beziers, self.output_size, *sampling)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _between(start: Tensor, stop: Tensor, share: Tensor) -> Tensor:
    """`torch.lerp`, with the kernels' rounding."""
    return start + share * (stop - start)


def _bin_centres(curves: Tensor, height: int, width: int) -> Tensor:
    """(height, width, 2), from the (2, 4, 2) control points of the top and the bottom curve."""
    u, v = (torch.arange(bins).to(curves)[:, None] / curves.new_tensor(bins) for bins in (width, height))
    points = curves[:, :, None]
    while points.size(1) > 1:
        points = _between(points[:, :-1], points[:, 1:], u)
    return _between(points[0], points[1], v[:, None])


class _BezierAlign(RegionPooling):
    name = "bezier_align"

    @staticmethod
    def reference(
        input: Tensor,
        beziers: Tensor,
        height: int,
        width: int,
        scale: float,
        sampling_ratio: int,
        aligned: bool,
    ) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        beziers = beziers.detach().to(maps.dtype)
        zeros = maps[:0].sum() + maps.new_zeros(maps.size(1), height, width)  # It has a gradient.
        images, pooled = maps.split(1), [zeros]
        for row, is_valid in zip(beziers, valid_rois(beziers, len(maps)), strict=True):
            if not is_valid:
                pooled.append(zeros)
                continue
            top, bottom = (row[1:] * scale).view(2, 4, 2)
            curves = torch.stack([top, bottom.flip(0)])
            extent = (curves[:, 0] - curves[:, 3]).abs().amax(0).clamp(min=0 if aligned else 1)
            sides = extent / extent.new_tensor([width, height])
            corners = _bin_centres(curves, height, width) - (0.5 if aligned else 0.0) - sides / 2
            x, y = (corners[None, :, :, i, None] + sample_steps(sides[i], sampling_ratio) for i in (0, 1))
            y, x = torch.broadcast_tensors(y[..., None], x[..., None, :])
            samples = sample_clamped(images[int(row[0])], y, x)[0].flatten(3)
            pooled.append(samples.sum(3) / max(samples.size(3), 1))
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    @staticmethod
    def check(
        input: Tensor, beziers: Tensor, height: int, width: int, scale: float, ratio: int, _: bool
    ) -> None:
        check_regions(input, beziers, height, width, scale, columns=17)
        check_pixel_count(input)
        check_sampling_ratio(ratio)

    @staticmethod
    def forward(
        kernels: Kernels, input: Tensor, beziers: Tensor, height: int, width: int, *settings: Any
    ) -> Tensor:
        maps = as_dtype(input, accumulation_dtype(input))
        output = RegionPooling.fake(maps, beziers, height, width)
        kernels.bezier_align(maps, widened_like(beziers, input), *settings, output)
        return as_dtype(output, input.dtype)

    def saved(self, input: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(input), *others

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, beziers: Tensor, *others: Any
    ) -> tuple[Tensor]:
        grad = as_dtype(grad, accumulation_dtype(input)).contiguous()
        grad_input = torch.empty_like(input, dtype=grad.dtype, memory_format=gradient_format(input))
        kernels.bezier_align_backward(grad, widened_like(beziers, input), *others[2:], grad_input)
        return (as_dtype(grad_input, input.dtype),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        arch = [2.3, 8.1, 9.2, 1.4, 17.6, 2.7, 25.9, 13.2, 22.4, 19.3, 16.1, 10.6, 10.8, 9.9, 5.7, 15.5]
        beziers = torch.tensor([[1, *arch], [0, *(1.3 * value - 6 for value in arch)]], device=device)
        return torch.randn(2, 20, 12, 14, device=device), beziers, 3, 6, 0.5, 0, True


_bezier_align = _BezierAlign()
