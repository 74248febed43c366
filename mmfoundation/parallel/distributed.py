"""Run a model on collated batches in many processes, averaging its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from mmfoundation.parallel.scatter_gather import scatter_kwargs
from mmfoundation.parallel.transfer import Target

__all__ = ["MMDistributedDataParallel"]


class MMDistributedDataParallel(DistributedDataParallel):
    """torch's `DistributedDataParallel`, which also unpacks DataContainers and has the two step methods.

    It takes torch's arguments. Data goes to the device of the model's first parameter, CPU or GPU.
    """

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._run(self.module, inputs, kwargs)

    def train_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Like `forward`, but calls the model's `train_step`."""
        return self._run(self.module.train_step, inputs, kwargs)

    def val_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Like `forward`, but calls the model's `val_step`."""
        return self._run(self.module.val_step, inputs, kwargs)

    def scatter(self, inputs: Any, kwargs: Any, device_ids: Sequence[Target]) -> Any:
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def to_kwargs(self, inputs: Any, kwargs: Any, device_id: Target) -> Any:
        return self.scatter(inputs, kwargs, [device_id])

    def _run(self, method: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call `method` from inside torch's own forward, which can only call `self.module`."""
        (inputs,), (kwargs,) = self.to_kwargs(inputs, kwargs, self.device)

        def call() -> Any:
            del vars(self)["module"]
            return method(*inputs, **kwargs)

        # An instance attribute hides the submodule without unregistering it, and is gone when the model runs.
        vars(self)["module"] = _StandIn(self.module, call)
        try:
            # The real arguments go round torch, which would move cpu_only data too. It needs at least one.
            return super().forward(None)
        finally:
            vars(self).pop("module", None)


class _StandIn:
    """Looks like `module`, but runs `call` when it is called."""

    def __init__(self, module: nn.Module, call: Callable[[], Any]) -> None:
        self._module = module
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def forward(self, _placeholder: None) -> Any:
        return self._call()

    __call__ = forward
