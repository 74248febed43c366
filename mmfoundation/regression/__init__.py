"""Tell whether a training run still matches its baseline. Nothing here loads torch."""

from mmfoundation.regression.baseline import record_baseline
from mmfoundation.regression.comparison import Check, Comparison, compare_runs

__all__ = ["Check", "Comparison", "compare_runs", "record_baseline"]
