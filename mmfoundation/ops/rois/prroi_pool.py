"""Precise RoI pooling, from IoU-Net: an integral over each bin, which has a gradient for the boxes too."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._tensors import accumulation_dtype, as_dtype, as_pair, empty_gradient, widened_like
from mmfoundation.ops.rois._regions import RegionPooling, check_regions, valid_rois

__all__ = ["PrRoIPool", "prroi_pool"]


def prroi_pool(
    features: Tensor, rois: Tensor, output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    """Give each bin of each region the exact mean of the bilinear surface through the pixels.

    Pixel i lies at position i, with no shift by a half, and zeros surround the map.

    Args:
        features: (N, C, H, W) feature maps.
        rois: (R, 5) rows of batch index, x1, y1, x2, y2. The corners get a gradient. An empty or inverted
            region gives zeros, and bad rows are treated as in `roi_align`.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `rois` to those of `features`.

    Returns:
        (R, C, height, width), in the dtype of `features`.
    """
    return _prroi_pool(features, rois, *as_pair("output_size", output_size), float(spatial_scale))


class PrRoIPool(nn.Module):
    """`prroi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return prroi_pool(features, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


def _mean_tents(start: Tensor, stop: Tensor, bins: int, size: int) -> Tensor:
    """(R, bins, size): along one axis, the mean over each bin of the tent that stands on each pixel."""
    steps = torch.arange(bins + 1, dtype=start.dtype, device=start.device)
    edges = start[:, None] + steps * ((stop - start) / start.new_tensor(bins))[:, None]
    lengths = edges.diff()[..., None]
    is_filled = (lengths > 0) & lengths.isfinite()
    offsets = (edges.nan_to_num()[..., None] - torch.arange(size, device=start.device)).clamp(-1, 1)
    areas = (offsets - offsets * offsets.abs() / 2).diff(dim=1)
    return (areas / lengths.where(is_filled, 1)).where(is_filled, 0)


class _PrRoIPool(RegionPooling):
    name = "prroi_pool"
    differentiable = ("input", "rois")  # type: ignore[assignment]

    @staticmethod
    def reference(input: Tensor, rois: Tensor, height: int, width: int, scale: float) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        rois = rois.to(maps.dtype)
        rois = rois.where(valid_rois(rois, len(maps))[:, None], 0)  # That is an empty region.
        x1, y1, x2, y2 = (rois[:, 1:] * scale).unbind(1)
        rows, columns = _mean_tents(y1, y2, height, maps.size(2)), _mean_tents(x1, x2, width, maps.size(3))
        # Unlike a constant's, these gradients are zero and not None.
        pooled = [maps[:0].sum() + rois[:0].sum() + maps.new_zeros(maps.size(1), height, width)]
        images = (maps if len(maps) else functional.pad(maps, (0, 0) * 3 + (0, 1))).unbind()
        for r, index in enumerate(rois[:, 0].detach()):
            pooled.append(rows[r] @ images[int(index)] @ columns[r].T)
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    check = staticmethod(check_regions)

    @staticmethod
    def forward(
        kernels: Kernels, input: Tensor, rois: Tensor, height: int, width: int, scale: float
    ) -> Tensor:
        maps = as_dtype(input, accumulation_dtype(input))
        output = RegionPooling.fake(maps, rois, height, width)
        kernels.prroi_pool(maps, widened_like(rois, input), scale, output)
        return as_dtype(output, input.dtype)

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, rois: Tensor, *settings: Any
    ) -> tuple[Tensor | None, Tensor | None]:
        maps = as_dtype(input, accumulation_dtype(input))
        given = as_dtype(grad, maps.dtype).contiguous(), maps, widened_like(rois, input), settings[-1]
        grad_input = grad_rois = None
        if needed[0]:
            grad_input = empty_gradient(maps)
            kernels.prroi_pool_backward(*given, grad_input)
            grad_input = as_dtype(grad_input, input.dtype)
        if needed[1]:
            slopes = maps.new_empty(len(rois), maps.size(1), 1, 4)
            kernels.prroi_pool_slopes(*given, slopes)
            grad_rois = as_dtype(functional.pad(slopes.sum((1, 2)), (1, 0)), rois.dtype)
        return grad_input, grad_rois

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        # An index is cut to its whole part. With halves, a numerical derivative leaves it in its image.
        rois = torch.tensor([[1.5, 0.6, 3.1, 25.2, 19.4], [0.5, -5.1, 6.3, 13.9, 28.7]], device=device)
        return torch.randn(2, 20, 12, 14, device=device), rois, 5, 4, 0.5


_prroi_pool = _PrRoIPool()
