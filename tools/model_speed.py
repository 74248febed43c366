"""Time whole jobs of the toolboxes on real mmcv, on mmfoundation, and on it with MMFOUNDATION_FAST=1.

    .venv/bin/python tools/model_speed.py [JOB...] [--chart FILE]

Each side is a process of its own on the same torch. They take turns, their results must agree, and the
shortest time counts. It fails if the switch misses a bar. Real mmcv is installed with micromamba; without
that, the switch is timed beside mmfoundation alone.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from parity_checks.sides import ROOT, environment
from tqdm import tqdm
from whole_jobs import JOBS, MOST_MEMORY, Job

from mmfoundation.utils import atomic_write, import_optional

MMCV, OURS, FAST = "mmcv", "mmfoundation", "MMFOUNDATION_FAST=1"
Answer = dict[str, Any]
_MOST_ROUNDS = 20


@contextlib.contextmanager
def _worker(
    side: str, job: Job, installed: Path | None, options: dict[str, Any]
) -> Iterator[Callable[[], Answer]]:
    """Gives a function that has the job done once."""
    library = "mmcv" if side == MMCV else "ours"
    if installed:
        python, settings = installed / "mmcv2/bin/python", environment(installed, library, job.generation)
    else:
        subprocess.run([ROOT / "tools/downstream_env.sh", f"mmcv{job.generation}"], check=True)
        python = ROOT / f"build/mmcv{job.generation}/bin/python"
        settings = os.environ | {"PYTHONPATH": str(ROOT / "tools")}
    settings |= {"MMFOUNDATION_FAST": str(int(side == FAST)), "OMP_NUM_THREADS": str(options["threads"])}
    with tempfile.TemporaryDirectory() as folder:
        command: list[Any] = [
            python,
            "-m",
            "whole_jobs.worker",
            library,
            job.function,
            json.dumps(options | {"folder": folder}),
        ]
        with subprocess.Popen(
            command, cwd=folder, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def run() -> Answer:
                print(file=process.stdin, flush=True)
                line = process.stdout and process.stdout.readline()
                return json.loads(line) if line else sys.exit(f"{job.function} failed on {side}")

            yield run


def _measure(name: str, installed: Path | None, options: argparse.Namespace) -> dict[str, Answer]:
    """Each side's last answer, with its shortest time."""
    sides = [MMCV, OURS, FAST] if installed else [OURS, FAST]
    settings = {key: getattr(options, key) for key in ("size", "device", "threads")}
    with contextlib.ExitStack() as stack:
        workers = {
            side: stack.enter_context(_worker(side, JOBS[name], installed, settings)) for side in sides
        }
        warm_up = sum(run()["seconds"] for run in workers.values())
        count = max(options.repeats, min(int(options.seconds / warm_up), _MOST_ROUNDS))
        turns = tqdm(range(count), desc=name, leave=False, disable=None)
        rounds = [{side: run() for side, run in workers.items()} for _ in turns]
    return {
        side: rounds[-1][side] | {"seconds": min(each[side]["seconds"] for each in rounds)} for side in sides
    }


def _faults(name: str, answers: dict[str, Answer]) -> Iterator[str]:
    expected = next(iter(answers.values()))["result"]
    for side, answer in answers.items():
        if not expected or not np.allclose(answer["result"], expected, rtol=2e-3, atol=0):
            yield f"{name}: {side} gives {answer['result']}, not {expected}"
    if MMCV in answers:
        if _speed_up(answers, FAST) < JOBS[name].bar:
            yield f"{name}: short of {JOBS[name].bar}x"
        if answers[FAST]["peak"] > MOST_MEMORY * answers[MMCV]["peak"]:
            yield f"{name}: more than {MOST_MEMORY} times the memory"


def _speed_up(answers: dict[str, Answer], side: str) -> float:
    return next(iter(answers.values()))["seconds"] / answers[side]["seconds"]


def _draw(results: dict[str, dict[str, Answer]], title: str, file: Path) -> None:
    figure = import_optional("matplotlib.figure", "plot").Figure(figsize=(8, 1.2 + 0.45 * len(results)))
    axes = figure.subplots()
    rows = np.arange(len(results))
    for side, shift, colour in (OURS, -0.2, "#9dbfe3"), (FAST, 0.2, "#2a6fbb"):
        ratios = [_speed_up(answers, side) for answers in results.values()]
        bars = axes.barh(rows + shift, np.subtract(ratios, 1), 0.4, left=1, color=colour, label=side)
        axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios], padding=3, fontsize="small")
    axes.set(xscale="log", xticks=[1, 1.5, 2, 3, 5, 8], yticks=rows, yticklabels=list(results))
    axes.set_xlim(0.8, 1.25 * max(_speed_up(answers, FAST) for answers in results.values()))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_title(title, fontsize="medium")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(file) as target:
        figure.savefig(target, format=file.suffix[1:].lower(), bbox_inches="tight", dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["*"], help="names or patterns, such as 'YOLOX*'")
    parser.add_argument(
        "--size",
        type=int,
        nargs=2,
        default=(800, 1216),
        metavar=("HEIGHT", "WIDTH"),
        help="of the R-CNNs' image",
    )
    parser.add_argument("--device", default="cpu", help="any other implies --without-mmcv")
    parser.add_argument(
        "--without-mmcv", action="store_true", help="time the switch alone, on the torch of .venv"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many rounds counts")
    parser.add_argument(
        "--seconds", type=float, default=30, help="a quick job gets more rounds, to fill these"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the speed-ups")
    options = parser.parse_args()
    names = [name for name in JOBS if any(fnmatch(name, pattern) for pattern in options.jobs)]
    if not names or options.repeats < 1:
        parser.error(f"it takes one round or more, of any of these jobs: {', '.join(JOBS)}")
    installed = None
    if options.device == "cpu" and not options.without_mmcv and shutil.which("micromamba"):
        installed = Path(subprocess.check_output([ROOT / "tools/real_mmcv.sh"], text=True).strip())

    peer = MMCV if installed else OURS
    print(
        f"| job | {peer}, s | {OURS} | {FAST} | bar | peak memory with the switch |\n| --- |" + " ---: |" * 5
    )
    results = {}
    faults: list[str] = []
    for name in names:
        answers = results[name] = _measure(name, installed, options)
        ratios = " | ".join(f"{_speed_up(answers, side):.2f}x" for side in (OURS, FAST))
        memory = answers[FAST]["peak"] / answers[peer]["peak"]
        print(
            f"| {name} | {answers[peer]['seconds']:.3g} | {ratios} | {JOBS[name].bar}x | {memory:.2f}x |",
            flush=True,
        )
        faults += _faults(name, answers)
    setting = f"torch {answers[peer]['torch']}, {options.device}, threads: {options.threads}"
    title = f"Times as fast as {peer} ({setting})"
    print(title, *faults, sep="\n")
    if options.chart:
        _draw(results, title, options.chart)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
