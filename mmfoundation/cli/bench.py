"""`mmfoundation bench`: time each op beside its fastest peer."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from mmfoundation.bench._machine import describe_device, usable_device
from mmfoundation.bench._measuring import all_workloads, machine_rates, measure
from mmfoundation.bench._report import Table, draw
from mmfoundation.utils import import_optional

__all__ = ["run"]


def _chosen(patterns: Sequence[str], known: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            raise ValueError(f"no workload matches {pattern!r}; there are {', '.join(known)}")
    return [*dict.fromkeys(name for pattern in patterns or ["*"] for name in fnmatch.filter(known, pattern))]


def run(names: Sequence[str], device: str, repeats: int, chart: str | None, list: bool) -> int:
    workloads = all_workloads()
    names = _chosen(names, [*workloads])
    if list:
        print(*names, sep="\n")
        return 0
    if repeats < 1:
        raise ValueError(f"--repeats must be at least 1, but is {repeats}")
    if chart:
        if Path(chart).suffix.lower() not in (".svg", ".png"):
            raise ValueError(f"--chart must name a .svg or .png file, but is {chart!r}")
        import_optional("matplotlib", "plot")  # Better to learn now than after the run.
    target = usable_device(device)
    rates = machine_rates(target)
    title = f"{describe_device(target)}, torch {torch.__version__}"
    print(f"{title}\nFloors are at {rates[0] / 1e9:.0f} GB/s and {rates[1] / 1e9:.0f} GFLOP/s.\n")

    table = Table(names)
    results = {}
    for name in tqdm(names, leave=False, disable=None):
        torch.manual_seed(0)
        with target:
            workload = workloads[name]()
        results[name] = measure(workload, target, repeats, rates)
        table.add(name, results[name])
    if chart:
        draw(results, title, Path(chart))
    return 0 if all(result.agrees for result in results.values()) else 1
