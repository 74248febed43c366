"""The function by which several repos wrap a model for many processes, and which knows no CPU."""

import functools
from collections.abc import Callable
from typing import Any

from mmfoundation.compat.repairs.repair import Repair, wrap

__all__ = ["also_on_cpu", "cpu_processes"]


def cpu_processes(function: str) -> Repair:
    return wrap("it cannot train in several processes without a GPU", function, also_on_cpu)


def also_on_cpu(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def build_anywhere(model: Any, device: str | None = None, *args: Any, **kwargs: Any) -> Any:
        from mmfoundation.compat.devices import get_device
        from mmfoundation.parallel import MMDistributedDataParallel

        if (device := device or get_device()) != "cpu":
            return build(model, device, *args, **kwargs)
        return MMDistributedDataParallel(model, **{**kwargs, "device_ids": None})

    return build_anywhere
