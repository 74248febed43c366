"""The rearrangement in PSANet's point-wise spatial attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_pair, check_choice, check_range, check_tensor, shape_only

__all__ = ["PSAMask"]

_LONGEST_SIDE = 1 << 15  # So that the kernels count a tile's elements in 32 bits.


class PSAMask(nn.Module):
    """Turn each pixel's weights for the offsets around it into weights for every pixel of the map.

    Takes (N, mask height * mask width, H, W) and returns (N, H * W, H, W), with zeros beyond a mask's reach.

    W and the sides of the mask are at most 32,768. It is deterministic, and keeps nothing of its input for
    the backward pass.

    Args:
        psa_type: With "collect", a pixel's weights run along the channels at its position. With
            "distribute", they fill the channel that has its index.
        mask_size: One integer or (height, width); the pixel itself is at (size - 1) // 2. None stands for
            (2H - 1, 2W - 1), which reaches everywhere.
    """

    def __init__(self, psa_type: str, mask_size: int | Sequence[int] | None = None) -> None:
        super().__init__()
        check_choice("psa_type", psa_type, ("collect", "distribute"))
        self.psa_type = psa_type
        self.mask_size = None if mask_size is None else as_pair("mask_size", mask_size)

    def forward(self, input: Tensor) -> Tensor:
        check_tensor("input", input, ("N", "C", "H", "W"))
        height, width = self.mask_size or (2 * input.size(2) - 1, 2 * input.size(3) - 1)
        return _psa_mask(input, height, width, self.psa_type == "distribute")

    def extra_repr(self) -> str:
        return f"psa_type={self.psa_type}, mask_size={self.mask_size}"


def _mask_positions(size: int, mask_size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along one axis, (other, pixel): where the other lies in the pixel's mask, and whether it is inside."""
    pixels = torch.arange(size, device=device)
    positions = pixels[:, None] - pixels + (mask_size - 1) // 2
    return positions.clamp(0, mask_size - 1), (positions >= 0) & (positions < mask_size)


class _PSAMask(Op):
    name = "psa_mask"
    differentiable = ("input",)

    @staticmethod
    def reference(input: Tensor, mask_height: int, mask_width: int, distribute: bool) -> Tensor:
        batch, _, height, width = input.shape
        y, y_inside = (each[:, None, :, None] for each in _mask_positions(height, mask_height, input.device))
        x, x_inside = (each[:, None] for each in _mask_positions(width, mask_width, input.device))
        channels = (y * mask_width + x).flatten(0, 1).expand(batch, -1, -1, -1)
        weights = input.gather(1, channels).where((y_inside & x_inside).flatten(0, 1), 0)
        return (weights.flatten(2).mT.reshape(weights.shape) if distribute else weights).contiguous()

    @staticmethod
    def check(input: Tensor, mask_height: int, mask_width: int, distribute: bool) -> None:
        for side in (mask_height, mask_width):
            check_range("mask_size", side, 1, _LONGEST_SIDE)
        check_tensor("input", input, ("N", mask_height * mask_width, "H", "W"))
        check_range("the width of input", input.size(3), 0, _LONGEST_SIDE)

    @staticmethod
    def fake(input: Tensor, *_: Any) -> Tensor:
        batch, _channels, height, width = input.shape
        return input.new_empty((batch, height * width, height, width))

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, *options: Any) -> Tensor:
        output = _PSAMask.fake(input)
        if output.numel():
            kernels.psa_mask(input, *options, output)
        return output

    def saved(self, input: Tensor, *options: Any) -> tuple[Any, ...]:  # type: ignore[override]
        return shape_only(input), *options

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, *options: Any
    ) -> tuple[Tensor]:
        grad_input = input.new_empty(input.shape)
        if grad.numel():
            kernels.psa_mask_backward(grad, *options, grad_input)
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 20, 3, 6, device=device), 4, 5, False


_psa_mask = _PSAMask()
