"""The figures of a run, and the rule that each is held to."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

__all__ = [
    "ALLOCATED",
    "MEMORY",
    "PEAK",
    "RULES",
    "WARMUP_STEPS",
    "Figures",
    "Rule",
    "Series",
    "check_version",
]

WARMUP_STEPS = 5
MEMORY, ALLOCATED, PEAK = "memo info", "allocated memory", "max allocated memory"


@dataclass(frozen=True)
class Rule:
    """How far a figure may be from the baseline's, as a fraction of that."""

    key: str  # In a baseline. Both memory figures have the same one.
    margin: float
    may_drop: bool = False
    may_rise: bool = False
    averaged: bool = False

    def allows(self, baseline: float, run: float, margin: float) -> bool:
        if self.may_rise if run > baseline else self.may_drop:
            return True
        return abs(run - baseline) <= (margin + 1e-12) * abs(baseline)  # In floats, 1.02 - 1 > 0.02.


RULES = {
    "lm loss": Rule("lm loss", 0.02),
    "grad norm": Rule("grad norm", 0.10),
    "throughput": Rule("throughput", 0.05, may_rise=True, averaged=True),
    "time info": Rule("time info", 0.05, may_drop=True, averaged=True),
    ALLOCATED: Rule(MEMORY, 0.10, may_drop=True),
    PEAK: Rule(MEMORY, 0.10, may_drop=True),
}


@dataclass
class Series:
    """A figure's values, each with the words by which to find it in its log, if it came from one."""

    values: list[float] = field(default_factory=list)
    places: list[str] = field(default_factory=list)


@dataclass
class Figures:
    """What a log or a baseline holds."""

    series: dict[str, Series] = field(default_factory=lambda: defaultdict(Series))
    margins: dict[str, float] = field(default_factory=dict)
    unknown_keys: list[str] = field(default_factory=list)

    def add(self, name: str, value: Any, source: str, place: str = "") -> None:
        """Append a number, or the text of one. `source` says where it stands, for an error."""
        try:
            number = float("nan" if value is None else str(value))  # JSON has null for NaN.
        except ValueError:
            raise ValueError(f"{source}: {name} must be a number such as 1.5, got {value!r:.60}") from None
        self.series[name].values.append(number)
        self.series[name].places.append(place)


def check_version(kind: str, found: Any, known: int) -> None:
    """Refuse a format that a later release wrote."""
    if str(found).removesuffix(".0") not in map(str, range(1, known + 1)):
        raise ValueError(
            f"this release reads {kind}s up to version {known}, not {found}; upgrade mmfoundation"
        )
