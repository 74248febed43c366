"""Work that the ranks of a run share, or leave to the first."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import ParamSpec, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from mmfoundation.parallel import get_dist_info

__all__ = ["allreduce_grads", "allreduce_params", "master_only"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def master_only(func: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result | None]:
    """Decorate a function so that on any rank but 0 it does nothing and returns None."""

    @functools.wraps(func)
    def on_rank_zero(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result | None:
        return func(*args, **kwargs) if get_dist_info()[0] == 0 else None

    return on_rank_zero


@torch.no_grad()
def allreduce_params(params: Iterable[Tensor], coalesce: bool = True, bucket_size_mb: int = -1) -> None:
    """Replace each tensor with its mean over the ranks. Integers are rounded down, and masks left alone.

    Args:
        params: Parameters or buffers, the same ones on every rank.
        coalesce: Send tensors of one dtype together.
        bucket_size_mb: If positive, send them as soon as they come to this size.
    """
    world_size = get_dist_info()[1]
    if world_size == 1:
        return
    limit = 0 if not coalesce else bucket_size_mb * 2**20 if bucket_size_mb > 0 else torch.inf
    for bucket in _buckets((tensor for tensor in params if tensor.dtype != torch.bool), limit):
        flat = torch.cat([tensor.flatten() for tensor in bucket])
        if flat.is_floating_point() or flat.is_complex():
            dist.all_reduce(flat.div_(world_size))  # divided first, or float16 could overflow
        else:
            dist.all_reduce(flat)
            flat.floor_divide_(world_size)
        for tensor, mean in zip(bucket, flat.split([tensor.numel() for tensor in bucket]), strict=True):
            tensor.copy_(mean.view(tensor.shape))


def allreduce_grads(params: Iterable[Tensor], coalesce: bool = True, bucket_size_mb: int = -1) -> None:
    """`allreduce_params` on the gradients that `params` have."""
    grads = [param.grad for param in params if param.requires_grad and param.grad is not None]
    allreduce_params(grads, coalesce, bucket_size_mb)


def _buckets(tensors: Iterable[Tensor], limit: float) -> Iterator[list[Tensor]]:
    filling: dict[tuple[torch.dtype, torch.device], tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        kind = tensor.dtype, tensor.device
        bucket, size = filling.pop(kind, ([], 0))
        bucket.append(tensor)
        if size + tensor.nbytes >= limit:
            yield bucket
        else:
            filling[kind] = bucket, size + tensor.nbytes
    yield from (bucket for bucket, _ in filling.values())
