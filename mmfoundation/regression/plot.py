"""Draw a run over its baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfoundation.regression.figures import RULES, WARMUP_STEPS
from mmfoundation.utils import StrPath, atomic_path, import_optional

if TYPE_CHECKING:
    from mmfoundation.regression.comparison import Check

__all__ = ["draw"]

_BASELINE, _RUN, _FAILURE = "dimgray", "tab:blue", "tab:red"


def draw(checks: Iterable[Check], path: StrPath) -> None:
    """Write a picture with a panel for each check that was not skipped."""
    shown = [check for check in checks if check.status != "skip"]
    columns = min(len(shown), 2)
    rows = math.ceil(len(shown) / columns)
    new_figure = import_optional("matplotlib.figure", "plot").Figure
    figure = new_figure(figsize=(5.5 * columns, 0.4 + 2.5 * rows), layout="constrained")
    legend = {}
    for index, check in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, index)
        _draw_check(axes, check)
        legend.update({label: mark for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)})
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=len(legend), frameon=False)
    with atomic_path(path) as target:
        figure.savefig(target, format=Path(path).suffix[1:].lower() or "png", dpi=100)


def _draw_check(axes: Any, check: Check) -> None:
    rule = RULES[check.name]
    for label, values, colour in (("baseline", check.baseline, _BASELINE), ("run", check.run, _RUN)):
        steps = range(1, len(values) + 1)
        axes.plot(steps, values, color=colour, label=label, marker="." if len(values) < 60 else "")
        if rule.averaged and (settled := values[WARMUP_STEPS:]):
            axes.hlines(sum(settled) / len(settled), WARMUP_STEPS + 1, len(values), colour, "dashed")

    first, centre = 1, check.baseline
    if rule.averaged:
        first, settled = WARMUP_STEPS + 1, centre[WARMUP_STEPS:]
        centre = [sum(settled) / len(settled)] * len(settled) if settled else []
    low = [x if rule.may_drop else x - check.margin * abs(x) for x in centre]
    high = [x if rule.may_rise else x + check.margin * abs(x) for x in centre]
    steps = range(first, first + len(centre))
    axes.fill_between(steps, low, high, color=_BASELINE, alpha=0.2, linewidth=0, label="margin")

    if check.step:
        axes.axvline(check.step, color=_FAILURE, linestyle="dotted", label="first failing step")
    colour = _FAILURE if check.status == "FAIL" else "black"
    axes.set_title(f"{check.name}: {check.status}\n{check.detail}", color=colour, fontsize=10, loc="left")
    axes.set_xlabel("logged step")
    axes.locator_params("x", integer=True)
