"""Time and agreement of calls."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.profiling.meters import clock

__all__ = ["agree", "best_seconds"]

_ROUND_SECONDS = 0.02  # A quick call is repeated for this long in each round.


def _seconds(call: Callable[[], Any], device: torch.device) -> float:
    start = clock(device)
    call()
    return clock(device) - start


def best_seconds(calls: Sequence[Callable[[], Any]], device: torch.device, rounds: int) -> list[float]:
    """The shortest time of each call. They take turns, so that a busy machine slows them alike."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            deadline = time.perf_counter() + _ROUND_SECONDS
            while time.perf_counter() < deadline or best[i] == math.inf:
                best[i] = min(best[i], _seconds(call, device))
    return best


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
    if theirs.ndim != 1 or len(theirs) < 2000:
        return torch.equal(ours, theirs)
    return len(set(ours.tolist()) ^ set(theirs.tolist())) <= len(theirs) // 2000
