"""Hold a run to a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

from mmfoundation.regression.figures import RULES, WARMUP_STEPS, Figures, Rule, Series
from mmfoundation.regression.plot import draw
from mmfoundation.regression.reading import Source, read_figures
from mmfoundation.utils import StrPath

__all__ = ["Check", "Comparison", "Outcome", "compare_runs", "find_fault"]


@dataclass(frozen=True)
class Check:
    """The outcome for one figure.

    Attributes:
        name: The figure's key in a baseline.
        status: "pass", "FAIL", or "skip" if the baseline lacks the figure.
        margin: The fraction by which the run may differ.
        detail: The cause of a failure or a skip, or how near a pass came to the margin.
        step: The first step that fails, counting the logged ones from 1. None if no single step does.
        place: What the log calls that step.
        run: The run's values.
        baseline: The baseline's.
    """

    name: str
    status: Literal["pass", "FAIL", "skip"]
    margin: float
    detail: str
    step: int | None = None
    place: str = ""
    run: Sequence[float] = field(default=(), repr=False)
    baseline: Sequence[float] = field(default=(), repr=False)


@dataclass(frozen=True)
class Comparison:
    """A `Check` for each figure, by name. It is true if none failed, and prints as a table."""

    checks: dict[str, Check]
    notices: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return all(check.status != "FAIL" for check in self.checks.values())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        rows = [("figure", "result", "margin", "first failing step", "detail")]
        for check in self.checks.values():
            step = f"{check.step or ''} ({check.place})" if check.place else f"{check.step or ''}"
            rows.append((check.name, check.status, f"{100 * check.margin:g}%", step, check.detail))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*table, *self.notices, "PASSED" if self.passed else "FAILED"])

    def plot(self, path: StrPath) -> None:
        """Draw both runs and the margins into a .png, .svg or .pdf file. This takes the `plot` extra."""
        draw(self.checks.values(), path)


class Outcome(NamedTuple):
    cause: str
    step: int | None = None
    fails: bool = True


def compare_runs(run: Source, baseline: Source) -> Comparison:
    """Compare the loss, gradient norm, speed and memory of a run with a baseline's.

    Either is a text or JSON log of the runner, a Megatron-style log, a baseline file, or a dict like one.

    Raises:
        ValueError: A file cannot be understood, or the baseline has no figure at all.
    """
    ours, theirs = read_figures(run), read_figures(baseline)
    if not theirs.series:
        keys = ", ".join(dict.fromkeys(rule.key for rule in RULES.values()))
        raise ValueError(f"the baseline has nothing to compare: it needs one of {keys}")
    notices = [f"The baseline's key {key!r} is unknown, and was ignored." for key in theirs.unknown_keys]
    return Comparison({name: _check(name, ours, theirs) for name in RULES}, notices)


def find_fault(owner: str, series: Series | None) -> Outcome | None:
    """What makes a series unfit for any comparison. `owner` is "run" or "baseline"."""
    if series is None:
        return Outcome(f"missing from the {owner}")
    if not series.values:
        return Outcome(f"the {owner}'s series is empty")
    for step, value in enumerate(series.values, 1):
        if not math.isfinite(value):
            return Outcome(f"the {owner} has {'NaN' if math.isnan(value) else 'an infinite value'}", step)
    return None


def _check(name: str, run: Figures, baseline: Figures) -> Check:
    rule = RULES[name]
    margin = baseline.margins.get(rule.key, rule.margin)
    ours, theirs = run.series.get(name), baseline.series.get(name)
    if theirs is None:
        return Check(name, "skip", margin, "the baseline lacks it")
    values, places = (ours.values, ours.places) if ours else ([], [])
    fault = find_fault("baseline", theirs) or find_fault("run", ours)
    detail, step, fails = fault or _judge(rule, margin, values, theirs.values)
    place = places[step - 1] if step and step <= len(places) else ""
    return Check(name, "FAIL" if fails else "pass", margin, detail, step, place, values, theirs.values)


def _judge(rule: Rule, margin: float, run: list[float], baseline: list[float]) -> Outcome:
    pairs = list(zip(baseline, run, strict=False))
    steps = (step for step, pair in enumerate(pairs, 1) if not rule.allows(*pair, margin))
    first = None if rule.averaged else next(steps, None)
    if len(run) != len(baseline):
        lengths = f"unequal lengths: the run has {len(run)} steps, the baseline {len(baseline)}"
        return Outcome(lengths, first or len(pairs) + 1)
    if first:
        return Outcome(_describe(*pairs[first - 1]), first)
    if not rule.averaged:
        return Outcome(f"furthest: {_describe(*max(pairs, key=lambda p: abs(_change(*p))))}", fails=False)
    if len(run) <= WARMUP_STEPS:
        return Outcome(f"too few steps: {len(run)}, and the warm-up takes {WARMUP_STEPS}")
    means = fmean(baseline[WARMUP_STEPS:]), fmean(run[WARMUP_STEPS:])
    return Outcome(f"mean: {_describe(*means)}", fails=not rule.allows(*means, margin))


def _change(baseline: float, run: float) -> float:
    if baseline == 0:
        return math.copysign(math.inf, run) if run else 0.0
    return (run - baseline) / abs(baseline)


def _describe(baseline: float, run: float) -> str:
    return f"{run:.6g} against {baseline:.6g}, {_change(baseline, run):+.2%}"
