"""The shift through time of Temporal Interlacing Networks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import INTEGERS, as_dtype, check_tensor, shape_only

__all__ = ["TINShift", "tin_shift"]


def tin_shift(input: Tensor, shift: Tensor) -> Tensor:
    """Move each group of neighbouring channels through time, by its own number of frames.

    Args:
        input: (N, T, C, H * W) clips.
        shift: (N, G) integers, where G divides C. A positive one moves its group to later frames.

    Returns:
        The shape of `input`, with zeros in the frames that nothing moves to.
    """
    return _tin_shift(input, shift)


class TINShift(nn.Module):
    """`tin_shift` as a layer."""

    def forward(self, input: Tensor, shift: Tensor) -> Tensor:
        return tin_shift(input, shift)


def _by_group(clips: Tensor, groups: int) -> Tensor:
    batch, frames, channels, pixels = clips.shape
    return clips.reshape(batch, frames, groups, channels // groups * pixels)


class _TINShift(Op):
    name = "tin_shift"
    differentiable = ("input",)
    differentiable_backward = True

    @staticmethod
    def reference(input: Tensor, shift: Tensor) -> Tensor:
        runs, frames = _by_group(input, shift.size(1)), input.size(1)
        sources = torch.arange(frames, device=input.device)[:, None, None] - shift[:, None, :, None]
        inside = (sources >= 0) & (sources < frames)
        moved = runs.gather(1, sources.where(inside, 0).expand_as(runs)).where(inside, 0)
        return moved.reshape(input.shape).clone(memory_format=torch.contiguous_format)

    @staticmethod
    def check(input: Tensor, shift: Tensor) -> None:
        check_tensor("input", input, ("N", "T", "C", "HW"))
        check_tensor("shift", shift, (input.size(0), "G"), dtypes=INTEGERS, beside=input)
        if shift.size(1) == 0 or input.size(2) % shift.size(1):
            raise ValueError(
                f"shift's {shift.size(1)} groups must divide the {input.size(2)} channels of input"
            )

    @staticmethod
    def fake(input: Tensor, shift: Tensor) -> Tensor:
        return input.new_empty(input.shape)

    @staticmethod
    def forward(kernels: Kernels, input: Tensor, shift: Tensor) -> Tensor:
        output, groups = _TINShift.fake(input, shift), shift.size(1)
        frames = as_dtype(shift, torch.int64).contiguous()
        kernels.tin_shift(_by_group(input.contiguous(), groups), frames, _by_group(output, groups))
        return output

    def saved(self, input: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return shape_only(input), shift

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, shift: Tensor
    ) -> tuple[Tensor]:
        return (_tin_shift(grad, -shift.long()),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        shift = torch.tensor([[1, -2, 0], [5, 3, -1]], dtype=torch.int32, device=device)
        return torch.randn(2, 4, 6, 4, device=device), shift


_tin_shift = _TINShift()
