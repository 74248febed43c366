"""Run a model whose weights, gradients and optimizer state are divided among the processes."""

from collections.abc import Callable, Collection
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from mmfoundation.parallel._backend import device_for_collectives
from mmfoundation.parallel.scatter_gather import scatter_kwargs
from mmfoundation.parallel.transfer import device_of
from mmfoundation.parallel.wrappers import MODULE_WRAPPERS

__all__ = ["MMFullyShardedDataParallel"]


class _Caller(nn.Module):
    """torch gathers a module's weights as it is called, and a model's steps need not call the model."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, call: Callable[[], Any]) -> Any:
        return call()


@MODULE_WRAPPERS.register_module()
class MMFullyShardedDataParallel(nn.Module):
    """Shards `module` in place with torch's `fully_shard`, unpacks DataContainers, and has the step methods.

    All ranks start from rank 0's weights. Parameters are replaced, so build the optimizer afterwards.

    Args:
        module: The model, on this rank's device.
        layers: Names of classes. Each module of such a class is gathered only while it runs, and the rest of
            the model for a whole step.
        **options: Arguments of `torch.distributed.fsdp.fully_shard`.

    Attributes:
        scalars: The parameters that had no dimensions. torch cannot shard those, so they have one now.
    """

    def __init__(self, module: nn.Module, layers: Collection[str] = (), **options: Any) -> None:
        from torch.distributed.fsdp import fully_shard

        super().__init__()
        self.module = module
        names = {layers} if isinstance(layers, str) else set(layers)
        units = [each for each in module.modules() if type(each).__name__ in names]
        if missing := names - {type(unit).__name__ for unit in units}:
            raise ValueError(f"{type(module).__name__} has no layer of class {', '.join(sorted(missing))}")
        _copy_from_rank_0(module)
        scalars = [name for name, parameter in module.named_parameters() if parameter.ndim == 0]
        for parameter in map(module.get_parameter, scalars):
            parameter.data = parameter.data.view(1)

        mesh = dist.init_device_mesh(device_of(module).type, (dist.get_world_size(),))
        options = {"mesh": mesh, "reshard_after_forward": True, **options}
        for unit in reversed(units):  # Inner ones first.
            fully_shard(unit, **options)
        vars(self)["_caller"] = fully_shard(_Caller(module), **options)  # No submodule, to keep the names.
        self.scalars = set(map(module.get_parameter, scalars))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._run(self.module, inputs, kwargs)

    def train_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Like `forward`, but calls the model's `train_step`."""
        return self._run(self.module.train_step, inputs, kwargs)

    def val_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Like `forward`, but calls the model's `val_step`."""
        return self._run(self.module.val_step, inputs, kwargs)

    def _run(self, method: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        (inputs,), (kwargs,) = scatter_kwargs(inputs, kwargs, [device_of(self.module)])
        return vars(self)["_caller"](lambda: method(*inputs, **kwargs))


@torch.no_grad()
def _copy_from_rank_0(module: nn.Module) -> None:
    for tensor in *module.parameters(), *module.buffers():
        carried = tensor.to(device_for_collectives()).contiguous()
        dist.broadcast(carried, 0)
        tensor.copy_(carried)
