"""mmcv's layers that gave old versions of torch empty batches. Every torch that we support takes them."""
# mypy: disable-error-code="misc"

from typing import Any

import torch
from torch import Tensor, nn

__all__ = ["Conv2d", "Conv3d", "ConvTranspose2d", "ConvTranspose3d", "Linear", "MaxPool2d", "MaxPool3d"]


class _TakesX:
    """All that is left of the difference is the argument's name."""

    def forward(self, x: Tensor) -> Any:
        return super().forward(x)


class Conv2d(_TakesX, nn.Conv2d): ...


class Conv3d(_TakesX, nn.Conv3d): ...


class ConvTranspose2d(_TakesX, nn.ConvTranspose2d): ...


class ConvTranspose3d(_TakesX, nn.ConvTranspose3d): ...


class Linear(_TakesX, nn.Linear): ...


class MaxPool2d(_TakesX, nn.MaxPool2d): ...


class MaxPool3d(_TakesX, nn.MaxPool3d): ...


def obsolete_torch_version(torch_version: Any, version_threshold: tuple[int, ...]) -> bool:
    """Whether `torch_version` is no newer than the threshold."""
    return torch_version == "parrots" or torch_version <= version_threshold


class NewEmptyTensorOp(torch.autograd.Function):
    """An uninitialised tensor of `new_shape` that keeps `x` in the graph, with a gradient of zero."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, new_shape: tuple[int, ...]) -> Tensor:
        ctx.input_shape = x.shape
        return x.new_empty(new_shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.new_zeros(ctx.input_shape), None
