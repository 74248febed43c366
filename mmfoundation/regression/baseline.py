"""Record a run as the baseline for later ones."""

import json
import os
from itertools import zip_longest
from typing import Any

from mmfoundation.regression.comparison import find_fault
from mmfoundation.regression.figures import ALLOCATED, MEMORY, PEAK, RULES, WARMUP_STEPS
from mmfoundation.regression.reading import BASELINE_VERSION, Source, read_baseline, read_figures
from mmfoundation.utils import StrPath, atomic_write

__all__ = ["record_baseline"]


def record_baseline(run: Source, baseline: StrPath) -> dict[str, Any]:
    """Write the figures of `run` to the file `baseline`, and return what it now holds.

    The margins of a baseline that is already there are kept. Throughput and time are left out if the run
    does not outlast the warm-up.

    Raises:
        ValueError: The run has NaN or no figures, or the file holds something other than a baseline.
    """
    margins = _margins_in(baseline)
    series = {}
    for name, found in read_figures(run).series.items():
        if len(found.values) > (WARMUP_STEPS if RULES[name].averaged else 0):
            if fault := find_fault("run", found):
                raise ValueError(f"{name} cannot serve as a baseline: {fault.cause} at step {fault.step}")
            series[name] = found.values
    if not series:
        raise ValueError("the run has no figures to record")

    document: dict[str, Any] = {"baseline version": BASELINE_VERSION}
    document |= {f"{key} margin": margin for key, margin in margins.items()}
    document |= {name: series[name] for name, rule in RULES.items() if name in series and rule.key != MEMORY}
    if sizes := [[(name, size) for size in series[name]] for name in (ALLOCATED, PEAK) if name in series]:
        document[MEMORY] = [dict(filter(None, entry)) for entry in zip_longest(*sizes)]
    with atomic_write(baseline, "w") as file:
        file.write(f"{json.dumps(document, indent=2)}\n")
    return document


def _margins_in(path: StrPath) -> dict[str, float]:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return {}
    if (earlier := read_baseline(path)) is None:
        raise ValueError(f"{path} is not a baseline, and is left as it is; the run comes first")
    return earlier.margins
