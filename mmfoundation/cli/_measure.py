"""Time, peak memory and agreement of calls."""

import contextlib
import ctypes
import math
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

__all__ = ["agree", "best_seconds", "peak_bytes"]

_ROUND_SECONDS = 0.02  # A quick call is repeated for this long in each round.


def _seconds(call: Callable[[], Any], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def best_seconds(calls: Sequence[Callable[[], Any]], device: torch.device, rounds: int) -> list[float]:
    """The shortest time of each call. They take turns, so that a busy machine slows them alike."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            deadline = time.perf_counter() + _ROUND_SECONDS
            while time.perf_counter() < deadline or best[i] == math.inf:
                best[i] = min(best[i], _seconds(call, device))
    return best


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


def agree(ours: Any, theirs: Any) -> bool:
    """Whether two tensors, or sequences of them, are equal but for rounding."""
    if not isinstance(ours, Tensor):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    ours, theirs = ours.detach().cpu(), theirs.detach().cpu()
    if ours.is_floating_point():
        if ours.shape != theirs.shape:
            return False
        # A sample that rounds across a pixel's edge has another slope, so allow for very few outliers.
        tolerance = 2e-3 * (theirs.abs() + theirs.abs().mean())
        return int((~((ours - theirs).abs() <= tolerance)).sum()) <= ours.numel() // 10_000
    # Indices of kept boxes: among thousands, an IoU may round across the threshold.
    if len(theirs) < 2000:
        return torch.equal(ours, theirs)
    return len(set(ours.tolist()) ^ set(theirs.tolist())) <= len(theirs) // 2000
