"""`mmfoundation bench`: time each op beside its fastest peer."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from mmfoundation.cli._machine import describe_device, usable_device
from mmfoundation.cli._measure import agree, best_seconds
from mmfoundation.cli.workloads import Workload, all_workloads
from mmfoundation.profiling.meters import peak_bytes
from mmfoundation.utils import atomic_write, import_optional

__all__ = ["run"]

_COLUMNS = "workload", "ours, ms", "peer, ms", "speed-up", "over floor", "ours, MB", "peer, MB", "peer"


@dataclass(frozen=True)
class _Result:
    seconds: float
    floor: float
    memory: int | None
    peer: str = ""
    peer_seconds: float | None = None
    peer_memory: int | None = None
    agrees: bool = True

    def cells(self) -> list[str]:
        def shown(value: float | None, unit: float, suffix: str = "") -> str:
            if value is None:
                return "-"
            value /= unit
            return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}{suffix}"

        return [
            *(shown(each, 1e-3) for each in (self.seconds, self.peer_seconds)),
            shown(self.peer_seconds, self.seconds, "x"),
            shown(self.seconds, self.floor, "x"),
            *("-" if each is None else f"{each / 1e6:.1f}" for each in (self.memory, self.peer_memory)),
            (self.peer or "-") + ("" if self.agrees else " DISAGREES"),
        ]


def _machine_rates(device: torch.device) -> tuple[float, float]:
    """Bytes a second of a large copy, read and written; and FLOPs a second of a matrix product."""
    side = 1024 if device.type == "cpu" else 4096
    source, target = torch.rand(2, 32 << 20, device=device)
    left, right, product = torch.rand(3, side, side, device=device)
    calls = [lambda: target.copy_(source), lambda: torch.mm(left, right, out=product)]
    copy, multiply = best_seconds(calls, device, rounds=3)
    return 2 * source.nbytes / copy, 2 * side**3 / multiply


def _measure(workload: Workload, device: torch.device, repeats: int, rates: tuple[float, float]) -> _Result:
    floor = max(workload.traffic / rates[0], workload.flops / rates[1])
    output = workload.ours()
    agrees = all(agree(output, peer()) for peer in workload.peers.values())
    ours, *theirs = best_seconds([workload.ours, *workload.peers.values()], device, repeats)
    memory = peak_bytes(workload.ours, device)
    if not theirs:
        return _Result(ours, floor, memory)
    seconds, peer = min(zip(theirs, workload.peers, strict=True))
    return _Result(ours, floor, memory, peer, seconds, peak_bytes(workload.peers[peer], device), agrees)


def _draw(results: dict[str, _Result], title: str, file: Path) -> None:
    raced = {
        f"{name} ({r.peer})": r.peer_seconds / r.seconds for name, r in results.items() if r.peer_seconds
    }
    figure = import_optional("matplotlib.figure", "plot").Figure(figsize=(8, 1.3 + 0.3 * len(raced)))
    axes = figure.subplots()
    bars = axes.barh(list(raced), [ratio - 1 for ratio in raced.values()], left=1, color="#2a6fbb")
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in raced.values()], padding=3)
    axes.set(xscale="log", xlabel="times as fast as the peer in brackets")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(title, fontsize="medium")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(file) as target:
        figure.savefig(target, format=file.suffix[1:].lower(), bbox_inches="tight", dpi=110)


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
    rates = _machine_rates(target)
    title = f"{describe_device(target)}, torch {torch.__version__}"
    print(f"{title}\nFloors are at {rates[0] / 1e9:.0f} GB/s and {rates[1] / 1e9:.0f} GFLOP/s.\n")

    width = max(map(len, [*names, _COLUMNS[0]]))

    def print_row(name: str, *cells: str) -> None:
        numbers = " | ".join(cell.rjust(10) for cell in cells[:-1])
        tqdm.write(f"| {name:{width}} | {numbers} | {cells[-1]:11} |")

    print_row(*_COLUMNS)
    print_row("-" * width, *["-" * 9 + ":"] * 6, "-" * 11)
    results = {}
    for name in tqdm(names, leave=False, disable=None):
        torch.manual_seed(0)
        with target:
            workload = workloads[name]()
        results[name] = _measure(workload, target, repeats, rates)
        print_row(name, *results[name].cells())
    if chart:
        _draw(results, title, Path(chart))
    return 0 if all(result.agrees for result in results.values()) else 1
