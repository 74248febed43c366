"""The older distributed wrapper, which leaves averaging gradients to the training loop."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from mmfoundation.parallel.process_group import get_dist_info
from mmfoundation.parallel.scatter_gather import scatter_kwargs
from mmfoundation.parallel.transfer import Target, device_of
from mmfoundation.parallel.wrappers import MODULE_WRAPPERS

__all__ = ["MMDistributedDataParallel"]


@MODULE_WRAPPERS.register_module()
class MMDistributedDataParallel(nn.Module):
    """Copies rank 0's weights to every process once, then scatters each batch to the model's device.

    It does not average gradients. New code wants `mmfoundation.parallel.MMDistributedDataParallel`.

    Args:
        module: The model, already on its device.
        dim: The batch dimension of plain tensors.
        broadcast_buffers: Copy rank 0's buffers as well as its parameters.
        bucket_cap_mb: Tensors are sent together in messages of up to this size.
    """

    def __init__(
        self, module: nn.Module, dim: int = 0, broadcast_buffers: bool = True, bucket_cap_mb: float = 25
    ) -> None:
        super().__init__()
        self.module: Any = module
        self.dim = dim
        self.broadcast_buffers = broadcast_buffers
        _, world_size = get_dist_info()
        if world_size > 1:
            tensors = [*module.parameters(), *(module.buffers() if broadcast_buffers else ())]
            for bucket in _buckets(tensors, bucket_cap_mb * 2**20):
                _broadcast(bucket)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._run(self.module, inputs, kwargs)

    def train_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Scatter the arguments and call the model's `train_step`."""
        return self._run(self.module.train_step, inputs, kwargs)

    def val_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Scatter the arguments and call the model's `val_step`."""
        return self._run(self.module.val_step, inputs, kwargs)

    def scatter(self, inputs: Any, kwargs: Any, device_ids: Sequence[Target]) -> Any:
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def _run(self, method: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        (inputs,), (kwargs,) = self.scatter(inputs, kwargs, [device_of(self.module)])
        return method(*inputs, **kwargs)


def _buckets(tensors: Iterable[Tensor], max_bytes: float) -> Iterator[list[Tensor]]:
    """Group tensors of one dtype and device. A tensor larger than `max_bytes` is a group of its own."""
    alike = defaultdict(list)
    for tensor in tensors:
        alike[tensor.dtype, tensor.device].append(tensor)
    for group in alike.values():
        bucket: list[Tensor] = []
        size = 0
        for tensor in group:
            if bucket and size + tensor.nbytes > max_bytes:
                yield bucket
                bucket, size = [], 0
            bucket.append(tensor)
            size += tensor.nbytes
        yield bucket


@torch.no_grad()
def _broadcast(tensors: list[Tensor]) -> None:
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.broadcast(flat, src=0)
    for tensor, received in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(received.view(tensor.shape))
