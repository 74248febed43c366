"""RoIAlign: pool a fixed grid of bins from each region of interest, by bilinear sampling."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._tensors import accumulation_dtype, as_pair, check_choice, shape_only
from mmfoundation.ops.rois import _onnx
from mmfoundation.ops.rois._regions import (
    RegionAlign,
    check_regions,
    check_sampling_ratio,
    sample_steps,
    valid_rois,
)
from mmfoundation.utils import deprecated_api_warning

__all__ = ["RoIAlign", "roi_align"]


def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    """Pool each region of `input` to `output_size`, as in Mask R-CNN.

    Args:
        input: (N, C, H, W) feature maps. Only they get a gradient.
        rois: (R, 5) rows of batch index, x1, y1, x2, y2, in any floating dtype. A row that names no
            image or is not finite raises ValueError; on CUDA it gives zeros, since checking would
            wait for the device.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `rois` to those of `input`.
        sampling_ratio: Samples along each side of a bin; 0 takes the bin's length, rounded up.
        pool_mode: "avg" or "max", over a bin's samples.
        aligned: Whether a pixel's centre lies at i + 0.5. False is Detectron's older rule, with
            centres at i and regions of at least one pixel.

    Returns:
        (R, C, height, width), in the dtype of `input`.
    """
    check_choice("pool_mode", pool_mode, ("avg", "max"))
    height, width = as_pair("output_size", output_size)
    take_max = pool_mode == "max"
    return _roi_align(
        input, rois, height, width, float(spatial_scale), sampling_ratio, take_max, bool(aligned)
    )


class RoIAlign(nn.Module):
    """`roi_align` as a layer. `use_torchvision` is accepted and changes nothing: the results agree."""

    @deprecated_api_warning({"out_size": "output_size", "sample_num": "sampling_ratio"}, "RoIAlign")
    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        pool_mode: str = "avg",
        aligned: bool = True,
        use_torchvision: bool = False,
    ) -> None:
        super().__init__()
        check_choice("pool_mode", pool_mode, ("avg", "max"))
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.pool_mode = pool_mode
        self.aligned = aligned
        self.use_torchvision = use_torchvision

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        sampling = self.sampling_ratio, self.pool_mode, self.aligned
        return roi_align(input, rois, self.output_size, self.spatial_scale, *sampling)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "pool_mode", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def _sample_positions(low: Tensor, high: Tensor, bins: int, sampling_ratio: int, aligned: bool) -> Tensor:
    """(bins, samples) positions along one axis of one region."""
    bin_length = (high - low if aligned else (high - low).clamp(min=1)) / low.new_tensor(bins)
    bin_index = torch.arange(bins, dtype=low.dtype, device=low.device)
    return low + bin_index[:, None] * bin_length + sample_steps(bin_length, sampling_ratio)


def _sampling_weights(positions: Tensor, size: int) -> Tensor:
    """(..., size) weights of the pixels in each sample. Up to a pixel outside, the edge's value holds."""
    pixels = torch.arange(size, dtype=positions.dtype, device=positions.device)
    weights = (1 - (positions.clamp(0, size - 1)[..., None] - pixels).abs()).clamp(min=0)
    return torch.where(((positions >= -1) & (positions <= size))[..., None], weights, 0)


def _without_repeats_outside(positions: Tensor, size: int) -> Tensor:
    """Drop samples that lie outside in every bin, as do both of their neighbours."""
    needed = ((positions >= -1) & (positions <= size)).any(0)
    needed = needed | needed.roll(1) | needed.roll(-1)
    needed[0] = True
    return positions[:, needed]


class _RoIAlign(RegionAlign):
    name = kernel = "roi_align"
    onnx = staticmethod(_onnx.roi_align)

    @staticmethod
    def reference(
        input: Tensor,
        rois: Tensor,
        height: int,
        width: int,
        scale: float,
        sampling_ratio: int,
        take_max: bool,
        aligned: bool,
    ) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        rois = rois.detach().to(maps.dtype)
        valid = valid_rois(rois, len(maps))
        corners = rois[:, 1:] * scale - (0.5 if aligned else 0.0)
        zeros = maps[:0].sum() + maps.new_zeros(maps.size(1), height, width)  # It has a gradient.
        images, pooled = maps.unbind(), [zeros]
        for is_valid, index, (x1, y1, x2, y2) in zip(valid, rois[:, 0].long(), corners, strict=True):
            ys = _sample_positions(y1, y2, height, sampling_ratio, aligned)
            xs = _sample_positions(x1, x2, width, sampling_ratio, aligned)
            if not (is_valid and ys.numel() and xs.numel()):
                pooled.append(zeros)
                continue
            rows = _sampling_weights(_without_repeats_outside(ys, maps.size(2)), maps.size(2))
            columns = _sampling_weights(_without_repeats_outside(xs, maps.size(3)), maps.size(3))
            if take_max:
                samples = torch.einsum("hiy,cyx,wjx->chwij", rows, images[index], columns)
                pooled.append(samples.flatten(3).max(3).values)
            else:
                pooled.append(rows.sum(1) @ images[index] @ columns.sum(1).T / (ys.size(1) * xs.size(1)))
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    @staticmethod
    def check(
        input: Tensor, rois: Tensor, height: int, width: int, scale: float, ratio: int, *_: bool
    ) -> None:
        check_regions(input, rois, height, width, scale)
        check_sampling_ratio(ratio)

    def kernel_settings(self, settings: tuple[Any, ...]) -> tuple[Any, ...]:
        return *settings, False  # Not by SimpleRoIAlign's rule.

    def saved(self, input: Tensor, *others: Any) -> tuple[Any, ...]:  # type: ignore[override]
        take_max = others[-2]
        return input if take_max else shape_only(input), *others

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        rois = torch.tensor([[0, 1.5, 2.2, 20.1, 17.3], [1, -3.0, 4.4, 11.7, 30.9]], device=device)
        return torch.randn(2, 20, 12, 14, device=device), rois, 7, 5, 0.5, 0, False, True


_roi_align = _RoIAlign()
