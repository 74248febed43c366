"""The results as a Markdown table, and as a chart."""

from pathlib import Path

from tqdm import tqdm

from mmfoundation.bench._measuring import Result
from mmfoundation.utils import atomic_write, import_optional

__all__ = ["Table", "draw"]

_COLUMNS = "workload", "ours, ms", "peer, ms", "speed-up", "over floor", "ours, MB", "peer, MB", "peer"


class Table:
    """Prints its heading at once, and each row as it comes."""

    def __init__(self, names: list[str]) -> None:
        self._width = max(map(len, [*names, _COLUMNS[0]]))
        self._print(*_COLUMNS)
        self._print("-" * self._width, *["-" * 9 + ":"] * 6, "-" * 11)

    def add(self, name: str, result: Result) -> None:
        self._print(name, *_cells(result))

    def _print(self, name: str, *cells: str) -> None:
        numbers = " | ".join(cell.rjust(10) for cell in cells[:-1])
        tqdm.write(f"| {name:{self._width}} | {numbers} | {cells[-1]:11} |")


def _cells(result: Result) -> list[str]:
    def shown(value: float | None, unit: float, suffix: str = "") -> str:
        if value is None:
            return "-"
        value /= unit
        return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}{suffix}"

    return [
        *(shown(each, 1e-3) for each in (result.seconds, result.peer_seconds)),
        shown(result.peer_seconds, result.seconds, "x"),
        shown(result.seconds, result.floor, "x"),
        *("-" if each is None else f"{each / 1e6:.1f}" for each in (result.memory, result.peer_memory)),
        (result.peer or "-") + ("" if result.agrees else " DISAGREES"),
    ]


def draw(results: dict[str, Result], title: str, file: Path) -> None:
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
