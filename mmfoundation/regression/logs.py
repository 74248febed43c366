"""Read the figures out of training logs: the runner's text and JSON logs, mmcv's, and Megatron's."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mmfoundation.regression.figures import ALLOCATED, PEAK, Figures, check_version

__all__ = ["LOG_VERSION", "read_json_log", "read_text_log"]

LOG_VERSION = 1

_RUNNER_NAMES = {
    "loss": "lm loss",
    "grad_norm": "grad norm",
    "throughput": "throughput",
    "time": "time info",
    "memory_allocated": ALLOCATED,
    "memory": PEAK,
}
_MEGATRON_NAMES = {
    "lm loss": "lm loss",
    "loss": "lm loss",
    "grad norm": "grad norm",
    "throughput": "throughput",
    "throughput per gpu (tflop/s/gpu)": "throughput",
    "elapsed time per iteration (ms)": "time info",
}

# These match a line in lower case, with single spaces.
_VERSION = re.compile(r"\blog version: (\d+)$")
_RUNNER_STEP = re.compile(r"\b(?:epoch \[(\d+)\]|iter )\[(\d+)/\d+\]")
_MEGATRON_STEP = re.compile(r"\biteration (\d+) ?/ ?\d+ ?\|")
_MEGATRON_MEMORY = re.compile(
    r"\[rank (\d+)\] \(after (\d+) iterations\) memory \(mb\) "
    r"\| allocated: (\S+) \| max allocated: ([^\s\[]+)"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def read_json_log(lines: Iterable[str]) -> Figures:
    """The figures of the training records among lines of JSON."""
    figures = Figures()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is cut short or is not JSON: {error.msg}") from None
        if not isinstance(record, dict):
            raise ValueError(f"line {number} must be a JSON object, got {line:.60}")
        record = {name.lower(): value for name, value in record.items()}
        mode = str(record.get("mode")).strip().lower()
        if "log_version" in record:
            check_version("log", record["log_version"], LOG_VERSION)
        elif mode == "train":
            place = _place(record.get("epoch"), record.get("iter"))
            _add_step(figures, _RUNNER_NAMES, record, number, place)
        elif "loss" in record and mode not in ("val", "test"):
            raise ValueError(f"line {number} has a loss, so its mode must be 'train' or 'val', got {mode!r}")
    return figures


def read_text_log(lines: Iterable[str]) -> Figures:
    """The figures of the lines that report a training step or memory. Other lines are passed over."""
    figures = Figures()
    memory = []
    for number, raw in enumerate(lines, 1):
        line = " ".join(_COLOUR.sub("", raw).lower().split())
        if step := _RUNNER_STEP.search(line):
            _add_step(
                figures, _RUNNER_NAMES, _fields(line[step.end() :], ", "), number, _place(*step.groups())
            )
        elif step := _MEGATRON_STEP.search(line):
            _add_step(
                figures, _MEGATRON_NAMES, _fields(line[step.end() :], "|"), number, _place(None, step[1])
            )
        elif version := _VERSION.search(line):
            check_version("log", version[1], LOG_VERSION)
        for rank, iteration, *sizes in _MEGATRON_MEMORY.findall(line):
            memory.append((int(iteration), int(rank), number, sizes))
    for iteration, rank, number, sizes in sorted(memory):  # Ranks print in any order.
        for name, size in zip((ALLOCATED, PEAK), sizes, strict=True):
            figures.add(name, size, f"line {number}", f"iteration {iteration}, rank {rank}")
    return figures


def _fields(text: str, separator: str) -> dict[str, str]:
    pairs = (field.partition(":") for field in text.split(separator))
    return {name.strip(): value.strip() for name, _, value in pairs}


def _place(epoch: Any, iteration: Any) -> str:
    return f"iteration {iteration}" if epoch is None else f"epoch {epoch}, iteration {iteration}"


def _add_step(
    figures: Figures, names: Mapping[str, str], fields: Mapping[str, Any], number: int, place: str
) -> None:
    # Of two spellings in one line, the first in `names` counts.
    found = {name: fields[spelling] for spelling, name in reversed(list(names.items())) if spelling in fields}
    for name, value in found.items():
        figures.add(name, value, f"line {number}", place)
