"""The time and the memory that work on a device takes."""

import contextlib
import ctypes
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

__all__ = ["ModuleTimer", "clock", "peak_bytes"]


def clock(device: torch.device) -> float:
    """The time in seconds, once the device has done all that it was given."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


class ModuleTimer:
    """Adds up the seconds in each watched module's calls, less those in watched modules that it calls."""

    def __init__(self, device: torch.device) -> None:
        self.seconds: defaultdict[nn.Module, float] = defaultdict(float)
        self._device = device
        self._running: list[nn.Module] = []
        self._last = 0.0

    @contextlib.contextmanager
    def watching(self, *modules: nn.Module) -> Iterator["ModuleTimer"]:
        with contextlib.ExitStack() as hooks:
            for module in modules:
                hooks.enter_context(module.register_forward_pre_hook(self._enter))
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))
            yield self

    def _enter(self, module: nn.Module, *_: Any) -> None:
        self._charge()
        self._running.append(module)

    def _leave(self, *_: Any) -> None:
        self._charge()
        self._running.pop()

    def _charge(self) -> None:
        now = clock(self._device)
        if self._running:
            self.seconds[self._running[-1]] += now - self._last
        self._last = now


def _process_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(call: Callable[[], Any], device: torch.device) -> int | None:
    """The most memory that a call adds, its results included. None where that cannot be measured."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    if device.type == "cpu":
        with contextlib.suppress(OSError, AttributeError):  # This takes Linux and glibc.
            ctypes.CDLL("libc.so.6").malloc_trim(0)  # Or the call would reuse freed pages unseen.
            Path("/proc/self/clear_refs").write_text("5")
            before = _process_bytes("VmRSS")
            call()
            return max(_process_bytes("VmHWM") - before, 0)
    return None
