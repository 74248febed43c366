"""How several repos of the first generation put a model on its device."""

import functools
from collections.abc import Callable
from typing import Any

from mmfoundation.compat.repairs.repair import Repair, rewrite, wrap

__all__ = ["DEFAULT_DEVICE", "also_on_cpu", "cpu_processes"]

DEFAULT_DEVICE = rewrite(
    "it expects a device in the config, which a train.py from an earlier release does not put there",
    "cfg.device",
    "cfg.get('device', {{mmfoundation.compat.devices:get_device}}())",
)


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
