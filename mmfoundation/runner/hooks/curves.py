"""The shapes of schedules, as plain functions of progress. Learning rates and momenta share them."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from mmfoundation.utils import is_seq_of

__all__ = [
    "Cycles",
    "OneCycle",
    "annealing_cos",
    "annealing_linear",
    "check_floor",
    "check_fraction",
    "check_steps",
    "floor_of",
    "get_position_from_periods",
    "step_decay",
]


def annealing_cos(start: float, end: float, factor: float, weight: float = 1.0) -> float:
    """Half a cosine from `start` at `factor` 0 to `end` at 1. `weight` scales its height above `end`."""
    return end + 0.5 * weight * (start - end) * (math.cos(math.pi * factor) + 1)


def annealing_linear(start: float, end: float, factor: float) -> float:
    """A line from `start` at `factor` 0 to `end` at 1."""
    return start + (end - start) * factor


def step_decay(base: float, now: int, step: int | Sequence[int], gamma: float, floor: float | None) -> float:
    """`base` times `gamma` for each milestone passed. They are listed in `step`, or that far apart."""
    value = base * gamma ** (now // step if isinstance(step, int) else bisect_right(step, now))
    return value if floor is None else max(value, floor)


def floor_of(base: float, value: Any, ratio: float | None) -> float:
    """Where annealing from `base` ends, given a `value` or a `ratio` that passed `check_floor`."""
    return value if ratio is None else base * ratio


def get_position_from_periods(iteration: int, cumulative_periods: Sequence[int]) -> int:
    """The index of the period that holds `iteration`, given where each period ends."""
    index = bisect_right(cumulative_periods, iteration)
    if index == len(cumulative_periods):
        raise ValueError(f"step {iteration} lies past the last period; they end at {cumulative_periods}")
    return index


class Cycles:
    """Equal cycles that each go from the base value to a peak, and on to a last value."""

    def __init__(
        self, target_ratio: float | Sequence[float], times: int, rising: float, strategy: str, gamma: float
    ) -> None:
        ratios = list(target_ratio) if isinstance(target_ratio, Sequence) else [target_ratio]
        if not is_seq_of(ratios, (int, float)) or len(ratios) not in (1, 2):
            raise ValueError(f"target_ratio must be one number or two, got {target_ratio!r}")
        if not 0 <= rising < 1:
            raise ValueError(f"step_ratio_up must be at least 0 and below 1, got {rising}")
        if times < 1:
            raise ValueError(f"cyclic_times must be at least 1, got {times}")
        self.peak, self.last = ratios if len(ratios) == 2 else (ratios[0], ratios[0] / 1e5)
        self.times, self.rising, self.gamma, self.anneal = times, rising, gamma, _annealing(strategy)

    def check_length(self, total: int) -> None:
        if total < self.times:
            raise ValueError(f"{self.times} cycles do not fit into {total} iterations")

    def __call__(self, base: float, now: int, total: int) -> float:
        length = total // self.times
        cycle, position = divmod(now, length)
        turn = int(self.rising * length)
        height = self.gamma**cycle
        peak, last = (1 - height + ratio * height for ratio in (self.peak, self.last))
        if position < turn:
            return self.anneal(base, base * peak, position / turn)
        # Later cycles damp the end of their first leg, which is the falling one when nothing rises.
        start, end = (peak, self.last) if turn else (self.peak, last)
        return self.anneal(base * start, base * end, (position - turn) / (length - turn))


class OneCycle:
    """From a first value to a peak and on to a last; with three phases, by way of the first again."""

    def __init__(self, pct_start: float, strategy: str, three_phase: bool) -> None:
        self.rising = check_fraction("pct_start", pct_start)
        self.anneal, self.three_phase = _annealing(strategy), three_phase

    def __call__(self, first: float, peak: float, last: float, now: int, total: int) -> float:
        knots = [(0.0, first), (self.rising * total - 1, peak), (total - 1.0, last)]
        if self.three_phase:
            knots.insert(2, (2 * self.rising * total - 2, first))
        index = next((i for i in range(1, len(knots)) if now <= knots[i][0]), len(knots) - 1)
        (since, start), (until, end) = knots[index - 1 : index + 1]
        return self.anneal(start, end, (now - since) / (until - since)) if until != since else end


def check_steps(step: int | Sequence[int]) -> int | list[int]:
    """Return the `step` of `step_decay` if it is sound."""
    milestones = [step] if isinstance(step, int) else step
    if not is_seq_of(milestones, int):
        raise TypeError(f"step must be an int or a list of ints, got {step!r}")
    if any(milestone <= 0 for milestone in milestones) or list(milestones) != sorted(milestones):
        raise ValueError(f"step must be positive and in rising order, got {step}")
    return step if isinstance(step, int) else list(step)


def check_floor(name: str, value: float | None, ratio: float | None) -> None:
    """Raise unless the end of an annealing is given in exactly one way."""
    if (value is None) == (ratio is None):
        raise ValueError(f"give exactly one of {name} and {name}_ratio, got {value} and {ratio}")


def check_fraction(name: str, value: float) -> float:
    """Return `value` if it is from 0 to 1."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value}")
    return value


def _annealing(strategy: str) -> Callable[[float, float, float], float]:
    if strategy not in ("cos", "linear"):
        raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {strategy!r}")
    return annealing_cos if strategy == "cos" else annealing_linear
