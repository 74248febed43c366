"""RoIPool: the largest pixel in each bin of each region of interest."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._tensors import accumulation_dtype, as_pair, empty_gradient, widened_like
from mmfoundation.ops.rois._regions import (
    RegionPooling,
    check_pixel_count,
    check_regions,
    valid_rois,
)

__all__ = ["RoIPool", "roi_pool"]


def roi_pool(
    input: Tensor, rois: Tensor, output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    """Pool each region of `input` to `output_size` by maxima, as in Fast R-CNN.

    A bin holds every pixel that it overlaps, and is zero if there is none. Unlike torchvision, this does
    not round a region's corners first.

    Args:
        input: (N, C, H, W) feature maps. Only they get a gradient.
        rois: (R, 5) rows of batch index, x1, y1, x2, y2. A region reaches from x1 to x2 + 1 before it
            is scaled. Bad rows are treated as in `roi_align`.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `rois` to those of `input`.

    Returns:
        (R, C, height, width), in the dtype of `input`.
    """
    return _roi_pool(input, rois, *as_pair("output_size", output_size), float(spatial_scale))


class RoIPool(nn.Module):
    """`roi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


def _bin_pixels(start: Tensor, stop: Tensor, bins: int, size: int) -> tuple[Tensor, Tensor]:
    """Each bin's pixels along one axis, with the last repeated to fill a row, and whether it has any."""
    bin_length = (stop - start) / bins
    # Rounding once from float64 gives the kernels' fused multiply-add.
    edges = (torch.arange(bins + 1, device="cpu") * bin_length.double() + start.double()).float()
    edges = edges.nan_to_num(0).clamp(0, size)
    first, last = edges[:-1].long(), edges[1:].ceil().long() - 1
    steps = torch.arange(max(int((last - first).max()), 0) + 1, device="cpu")
    return (first[:, None] + steps).minimum(last[:, None]).clamp(min=0), (first <= last) & (stop > start)


def _pool(
    kernels: Kernels, locate: bool, input: Tensor, rois: Tensor, height: int, width: int, scale: float
) -> tuple[Tensor, Tensor]:
    """The maxima, and with `locate`, where they lie."""
    output = RegionPooling.fake(input, rois, height, width)
    return output, kernels.roi_pool(input, widened_like(rois, input), scale, locate, output)


class _RoIPool(RegionPooling):
    name = "roi_pool"

    @staticmethod
    def reference(input: Tensor, rois: Tensor, height: int, width: int, scale: float) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        rois = rois.detach().cpu().to(maps.dtype)
        # Unlike a constant's, this gradient is zero and not None.
        zeros = maps[:0].sum() + maps.new_zeros(maps.size(1), height, width)
        images, pooled = maps.unbind(), [zeros]
        for is_valid, (index, x1, y1, x2, y2) in zip(valid_rois(rois, len(maps)), rois, strict=True):
            if not is_valid:
                pooled.append(zeros)
                continue
            rows, has_rows = _bin_pixels(y1 * scale, (y2 + 1) * scale, height, maps.size(2))
            columns, has_columns = _bin_pixels(x1 * scale, (x2 + 1) * scale, width, maps.size(3))
            bins = images[int(index)][:, rows[:, None, :, None], columns[None, :, None, :]]
            filled = (has_rows[:, None] & has_columns).to(maps.device)
            pooled.append(bins.flatten(3).max(3).values.where(filled, 0))
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    @staticmethod
    def check(input: Tensor, rois: Tensor, height: int, width: int, scale: float) -> None:
        check_regions(input, rois, height, width, scale)
        check_pixel_count(input)

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        return _pool(kernels, False, *args)[0]

    @staticmethod
    def training_forward(kernels: Kernels, *args: Any) -> tuple[Tensor, tuple[Tensor]]:
        output, places = _pool(kernels, True, *args)
        return output, (places,)

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], byproducts: tuple[Tensor], *args: Any
    ) -> tuple[Tensor]:
        (places,), (input, rois, *_, scale) = byproducts, args
        grad_input = empty_gradient(input)
        kernels.roi_pool_backward(grad.contiguous(), places, widened_like(rois, input), scale, grad_input)
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        rois = torch.tensor([[1, 0.6, 3.1, 25.2, 19.4], [0, -5.0, 6.3, 13.9, 28.7]], device=device)
        return torch.randn(2, 20, 12, 14, device=device), rois, 5, 4, 0.5


_roi_pool = _RoIPool()
