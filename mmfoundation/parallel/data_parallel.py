"""Run a model on collated batches in one process."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from mmfoundation.parallel.scatter_gather import scatter_kwargs
from mmfoundation.parallel.transfer import Target, device_of

__all__ = ["MMDataParallel"]


class MMDataParallel(nn.DataParallel):
    """torch's `DataParallel`, which also unpacks DataContainers and has `train_step` and `val_step`.

    Args:
        module: The model. With one GPU in `device_ids` it is moved there.
        device_ids: The GPUs to use, by default all. With `[]` or `[-1]`, and on any machine without a GPU,
            the model stays where it is and the data goes to it.
        output_device: Where the outputs of several GPUs are gathered, by default on the first.
        dim: The batch dimension of plain tensors.
    """

    def __init__(
        self,
        module: nn.Module,
        device_ids: Sequence[Any] | None = None,
        output_device: int | torch.device | None = None,
        dim: int = 0,
    ) -> None:
        if device_ids is not None and all(str(device) in ("-1", "cpu") for device in device_ids):
            nn.Module.__init__(self)  # torch's constructor takes a GPU whenever there is one
            self.module = module
            self.device_ids = []
        else:
            super().__init__(module, device_ids, output_device, dim)
        self.dim = dim

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if len(self.device_ids) > 1:
            return super().forward(*inputs, **kwargs)
        return self._run(self.module, inputs, kwargs)

    def train_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Scatter the arguments and call the model's `train_step`, on one device."""
        return self._run(self.module.train_step, inputs, kwargs)

    def val_step(self, *inputs: Any, **kwargs: Any) -> Any:
        """Scatter the arguments and call the model's `val_step`, on one device."""
        return self._run(self.module.val_step, inputs, kwargs)

    def scatter(self, inputs: Any, kwargs: Any, device_ids: Sequence[Target]) -> Any:
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def _run(self, method: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(self.device_ids) > 1:
            raise RuntimeError(
                f"train_step and val_step run on one device, but device_ids is {self.device_ids}; "
                "use MMDistributedDataParallel for several GPUs"
            )
        device = device_of(self.module)
        if self.device_ids:
            if device != self.src_device_obj and next(self.module.parameters(), None) is not None:
                raise RuntimeError(f"the model must be on {self.src_device_obj}, but it is on {device}")
            device = self.src_device_obj
        (inputs,), (kwargs,) = self.scatter(inputs, kwargs, [device])
        return method(*inputs, **kwargs)
