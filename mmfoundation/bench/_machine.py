"""The devices of this machine."""

import platform
import re
from pathlib import Path

import torch

__all__ = ["all_devices", "describe_device", "usable_device"]


def all_devices() -> list[torch.device]:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    indices = range(torch.accelerator.device_count())
    return [
        torch.device("cpu"),
        *([torch.device(accelerator.type, i) for i in indices] if accelerator else []),
    ]


def usable_device(name: str) -> torch.device:
    """The device of that name, made current. Raises ValueError if this machine has none."""
    devices = all_devices()
    for device in devices:
        if name in (str(device), device.type):
            if device.type == "cuda":
                torch.cuda.set_device(device)
            return device
    raise ValueError(f"there is no device {name!r} here, only {', '.join(map(str, devices))}")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        return f"{torch.cuda.get_device_name(device)} (architecture {major}.{minor})"
    if device.type != "cpu":
        return device.type
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    model = models[0] if models else platform.machine()
    return f"{model} ({torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"
