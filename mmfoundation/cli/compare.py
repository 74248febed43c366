"""`mmfoundation compare`."""

from mmfoundation.regression import compare_runs, record_baseline

__all__ = ["run"]


def run(run: str, baseline: str, record: bool, plot: str | None) -> int:
    if record:
        record_baseline(run, baseline)
        print(f"Recorded {baseline}")
    comparison = compare_runs(run, baseline)  # After recording, this shows what the baseline covers.
    print(comparison)
    if plot:
        comparison.plot(plot)
    return 0 if comparison.passed else 1
