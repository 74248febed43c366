"""Deformable RoI pooling: RoIAlign in which every bin is moved by an offset of its own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    as_pair,
    check_range,
    check_tensor,
    empty_gradient,
    widened_like,
)
from mmfoundation.ops.rois._regions import (
    check_regions,
    check_sampling_ratio,
    sample_steps,
    valid_rois,
)
from mmfoundation.ops.rois.roi_align import roi_align

__all__ = ["DeformRoIPool", "DeformRoIPoolPack", "ModulatedDeformRoIPoolPack", "deform_roi_pool"]


def deform_roi_pool(
    input: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """Average each bin of each region as the aligned `roi_align` does, after moving it.

    Args:
        input: (N, C, H, W) feature maps.
        rois: (R, 5) rows of batch index, x1, y1, x2, y2, as in `roi_align`. They get no gradient.
        offset: (R, 2, height, width), with x before y. None, or a tensor of shape (0,), moves nothing.
            A bin whose offset is not finite is zero.
        output_size: The number of bins, as one integer or (height, width).
        spatial_scale: Takes the coordinates of `rois` to those of `input`.
        sampling_ratio: Samples along each side of a bin; 0 takes the bin's length, rounded up.
        gamma: The share of its region's width or height by which an offset of 1 moves a bin.

    Returns:
        (R, C, height, width), in the dtype of `input`.
    """
    if offset is None or (isinstance(offset, Tensor) and offset.shape == (0,)):
        return roi_align(input, rois, output_size, spatial_scale, int(sampling_ratio))
    height, width = as_pair("output_size", output_size)
    return _deform_roi_pool(
        input, rois, offset, height, width, float(spatial_scale), int(sampling_ratio), float(gamma)
    )


class DeformRoIPool(nn.Module):
    """`deform_roi_pool` as a layer."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.gamma = float(gamma)

    def forward(self, input: Tensor, rois: Tensor, offset: Tensor | None = None) -> Tensor:
        settings = self.spatial_scale, self.sampling_ratio, self.gamma
        return deform_roi_pool(input, rois, offset, self.output_size, *settings)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "gamma"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class DeformRoIPoolPack(DeformRoIPool):
    """Pools each region once unmoved, predicts its offsets from that, and pools it again.

    The offsets start at zero. `output_channels` must be the channels of the input, and
    `deform_fc_channels` is the width of the hidden layers.
    """

    def __init__(
        self,
        output_size: int | Sequence[int],
        output_channels: int,
        deform_fc_channels: int = 1024,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio, gamma)
        self.output_channels = output_channels
        self.deform_fc_channels = deform_fc_channels
        self.offset_fc = self._predictor(hidden_layers=2, planes=2)

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:  # type: ignore[override]
        check_tensor("input", input, ("N", self.output_channels, "H", "W"))
        features = super().forward(input, rois).flatten(1)
        offset = self.offset_fc(features).unflatten(1, (2, *self.output_size))
        return self._modulate(super().forward(input, rois, offset), features)

    def _modulate(self, pooled: Tensor, features: Tensor) -> Tensor:
        return pooled

    def _predictor(self, hidden_layers: int, planes: int) -> nn.Sequential:
        """Layers from a region's flattened bins to `planes` numbers for each bin, which start at zero."""
        bins = self.output_size[0] * self.output_size[1]
        layers, width = nn.Sequential(), bins * self.output_channels
        for _ in range(hidden_layers):
            layers.extend([nn.Linear(width, self.deform_fc_channels), nn.ReLU(inplace=True)])
            width = self.deform_fc_channels
        last = nn.Linear(width, planes * bins)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        return layers.append(last)


class ModulatedDeformRoIPoolPack(DeformRoIPoolPack):
    """Also predicts a weight between 0 and 1 for each bin, which starts at a half."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        output_channels: int,
        deform_fc_channels: int = 1024,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(
            output_size, output_channels, deform_fc_channels, spatial_scale, sampling_ratio, gamma
        )
        self.mask_fc = self._predictor(hidden_layers=1, planes=1).append(nn.Sigmoid())

    def _modulate(self, pooled: Tensor, features: Tensor) -> Tensor:
        return pooled * self.mask_fc(features).unflatten(1, (1, *self.output_size))


def _moved_positions(low: Tensor, high: Tensor, offset: Tensor, sampling_ratio: int, gamma: float) -> Tensor:
    """(..., bins, samples) positions along one axis of one region, from (..., bins) offsets."""
    bins = offset.size(-1)
    bin_length = (high - low) / low.new_tensor(bins)
    starts = low + gamma * (bin_length * bins) * offset + torch.arange(bins, device=low.device) * bin_length
    return starts[..., None] + sample_steps(bin_length, sampling_ratio)


def _average_weights(positions: Tensor, size: int) -> tuple[slice, Tensor] | None:
    """The pixels that (h, w, samples) positions touch, if any, and their (h, w, pixels) mean weights."""
    inside = (positions >= -1) & (positions <= size)
    if not inside.any():
        return None
    begin = int(positions[inside].detach().min().clamp(0, size - 1))
    # Unlike a clamp, this keeps the slope at exactly 0.
    positions = positions.where(inside & (positions >= 0), begin).clamp(max=size - 1)
    low = positions.long()
    high, fraction = (low + 1).clamp(max=size - 1), positions - low
    end = int(high.max()) + 1
    weights = positions.new_zeros(*positions.shape[:2], end - begin)
    weights = weights.scatter_add(2, low - begin, (1 - fraction) * inside).scatter_add(
        2, high - begin, fraction * inside
    )
    return slice(begin, end), weights / positions.size(2)


class _DeformRoIPool(Op):
    name = "deform_roi_pool"
    differentiable = ("input", "offset")
    atomic_backward = True

    @staticmethod
    def reference(
        input: Tensor,
        rois: Tensor,
        offset: Tensor,
        height: int,
        width: int,
        scale: float,
        sampling_ratio: int,
        gamma: float,
    ) -> Tensor:
        maps = input.to(accumulation_dtype(input))
        rois, offset = rois.detach().to(maps.dtype), offset.to(maps.dtype)
        # Unlike a constant's, these gradients are zero and not None.
        zeros = maps[:0].sum() + offset[:0].sum() + maps.new_zeros(maps.size(1), height, width)
        images, pooled = maps.unbind(), [zeros]
        for is_valid, roi, (along_x, along_y) in zip(valid_rois(rois, len(maps)), rois, offset, strict=True):
            x1, y1, x2, y2 = roi[1:] * scale - 0.5
            ys = _moved_positions(y1, y2, along_y.T, sampling_ratio, gamma).transpose(0, 1)
            xs = _moved_positions(x1, x2, along_x, sampling_ratio, gamma)
            rows, columns = _average_weights(ys, maps.size(2)), _average_weights(xs, maps.size(3))
            if is_valid and rows and columns:
                window = images[int(roi[0])][:, rows[0], columns[0]]
                pooled.append(torch.einsum("hwy,cyx,hwx->chw", rows[1], window, columns[1]))
            else:
                pooled.append(zeros)
        return torch.stack(pooled)[1:].to(input.dtype, copy=True)

    @staticmethod
    def check(input: Tensor, rois: Tensor, offset: Tensor, *settings: Any) -> None:
        height, width, scale, sampling_ratio, gamma = settings
        check_regions(input, rois, height, width, scale)
        check_tensor("offset", offset, (rois.size(0), 2, height, width), beside=input)
        check_sampling_ratio(sampling_ratio)
        check_range("gamma", gamma, -1e30, 1e30)

    @staticmethod
    def fake(input: Tensor, rois: Tensor, offset: Tensor, height: int, width: int, *_: Any) -> Tensor:
        return input.new_empty((rois.size(0), input.size(1), height, width))

    @staticmethod
    def forward(
        kernels: Kernels, input: Tensor, rois: Tensor, offset: Tensor, height: int, width: int, *sampling: Any
    ) -> Tensor:
        output = _DeformRoIPool.fake(input, rois, offset, height, width)
        kernels.deform_roi_pool(
            input, widened_like(rois, input), widened_like(offset, input), *sampling, output
        )
        return output

    @staticmethod
    def backward(kernels: Kernels, grad: Tensor, needed: Sequence[bool], *args: Any) -> tuple[Tensor, Tensor]:
        input, rois, offset, _height, _width, *sampling = args
        rois, moves = widened_like(rois, input), widened_like(offset, input)
        grad_input, grad_offset = empty_gradient(input), torch.empty_like(moves)
        kernels.deform_roi_pool_backward(
            grad.contiguous(), input, rois, moves, *sampling, grad_input, grad_offset
        )
        return grad_input, grad_offset.to(offset.dtype)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        rois = torch.tensor([[1, 2.3, 1.4, 24.9, 18.2], [0, -4.1, 5.6, 12.3, 27.7]], device=device)
        maps, offset = torch.randn(2, 20, 12, 14, device=device), torch.randn(2, 2, 4, 5, device=device)
        return maps, rois, offset, 4, 5, 0.5, 0, 0.1


_deform_roi_pool = _DeformRoIPool()
