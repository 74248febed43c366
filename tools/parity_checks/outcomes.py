"""Recording what a call gives, and telling how far apart two records are."""

import itertools
import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

__all__ = ["UNEXPLAINED", "Call", "Cause", "Refusal", "distance", "plain", "record", "seed_all", "verdict"]

UNEXPLAINED = "UNEXPLAINED"
_SEEDS = itertools.count()


@dataclass(frozen=True)
class Cause:
    """Why two results may differ.

    Args:
        text: The reason.
        tolerance: How far they may, as a share of the largest value. By default they need not be alike.
        any_layout: Compare arrays by their values, whatever their dtypes and axes of length one.
        may_refuse: We may raise where mmcv gives a result.
    """

    text: str
    tolerance: float = math.inf
    any_layout: bool = False
    may_refuse: bool = False


@dataclass(frozen=True)
class Refusal:
    error: str


@dataclass(frozen=True)
class Call:
    """A call's outcome. `cause` follows from its input alone, so that it cannot excuse whatever happens."""

    description: str
    outcome: Any
    cause: Cause | None


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def record(
    description: str, cause: Cause | None, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Call:
    seed_all(next(_SEEDS))
    try:
        outcome = function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        return Call(description, Refusal(f"{type(error).__name__}: {error}"), cause)
    return Call(description, plain(outcome), cause)


def plain(value: Any) -> Any:
    """A copy made of arrays and builtin types, which a process with neither library can load."""
    if isinstance(value, torch.Tensor):
        return value.detach().numpy().copy()
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def distance(theirs: Any, ours: Any, any_layout: bool = False) -> float:
    """The largest difference as a share of the largest value: 0 if identical, and infinite if unlike."""
    pairs = _numbers(theirs, ours, any_layout)
    if pairs is None:
        return math.inf
    unequal = [(a, b) for a, b in pairs if not np.array_equal(a, b, equal_nan=True)]
    if not unequal:
        return 0.0
    if not all(np.isfinite(a).all() and np.isfinite(b).all() for a, b in unequal):
        return math.inf
    largest = max(np.abs(a).max(initial=0) for a, _ in pairs if np.isfinite(a).all())
    return float(max(np.abs(a - b).max() for a, b in unequal) / largest) if largest else math.inf


def _numbers(theirs: Any, ours: Any, any_layout: bool) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """The numbers at the same places of both. None if anything else differs, such as a key or a dtype."""
    if type(theirs) is not type(ours):
        return None
    if isinstance(theirs, np.ndarray | float):
        a, b = np.asarray(theirs), np.asarray(ours)
        if any_layout:
            a, b = a.squeeze().astype(np.float64), b.squeeze().astype(np.float64)
        is_alike = (a.shape, a.dtype) == (b.shape, b.dtype)
        return [(a.astype(np.float64), b.astype(np.float64))] if is_alike else None
    if isinstance(theirs, dict):
        if set(theirs) != set(ours):
            return None
        theirs, ours = list(theirs.values()), [ours[key] for key in theirs]
    if not isinstance(theirs, list | tuple):
        return [] if theirs == ours else None
    if len(theirs) != len(ours):
        return None
    pairs = []
    for a, b in zip(theirs, ours, strict=True):
        if (found := _numbers(a, b, any_layout)) is None:
            return None
        pairs += found
    return pairs


def verdict(theirs: Call, ours: Call) -> str:
    """How our outcome compares with mmcv's, in words. UNEXPLAINED if its cause does not cover the gap."""
    if theirs.description != ours.description:
        raise ValueError(f"the two sides made different calls: {theirs.description} and {ours.description}")
    if isinstance(theirs.outcome, Refusal):
        return "both refuse" if isinstance(ours.outcome, Refusal) else "only mmcv refuses"
    if distance(theirs.outcome, ours.outcome) == 0:
        return "bit-identical"
    cause = ours.cause
    if cause is None or (isinstance(ours.outcome, Refusal) and not cause.may_refuse):
        return UNEXPLAINED
    if distance(theirs.outcome, ours.outcome, cause.any_layout) > cause.tolerance:
        return UNEXPLAINED
    kind = f"within {cause.tolerance:.0e}" if 0 < cause.tolerance < math.inf else "differs"
    return f"{kind}: {cause.text}"
