"""Tensors of which each rank holds a part, as torch's `fully_shard` makes them."""

from typing import Any

from torch import Tensor

__all__ = ["is_sharded", "placed_like", "whole"]


def is_sharded(value: object) -> bool:
    """Whether `value` is a `DTensor`, without the second that importing that class takes."""
    return isinstance(value, Tensor) and hasattr(value, "full_tensor")


def whole(tensor: Any) -> Tensor:
    """A sharded tensor with all its parts, which every rank must ask for together. Any other as it is."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def placed_like(model: Any, tensor: Tensor) -> Tensor:
    """A copy of the whole `tensor` in the shape and place of `model`: this rank's part, if it is sharded."""
    copy = tensor.to(model.device, model.dtype, copy=True).reshape(model.shape)
    if not is_sharded(model):
        return copy
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(copy, model.device_mesh, model.placements, src_data_rank=None)
