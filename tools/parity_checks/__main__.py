"""Run each check on both libraries, and print the tables. See `tools/parity`."""

import argparse
import math
import pickle
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import torch

from parity_checks.outcomes import UNEXPLAINED, Call, Refusal, distance, verdict
from parity_checks.sides import environment
from parity_checks.speed import compare_speed

__all__ = ["main"]

LIBRARIES = "mmcv", "ours"
# A title, then the generation of mmcv, the module and the function.
CALLS = {
    "Image functions": (2, "images", "functions"),
    "Data transforms": (2, "images", "transforms"),
    "Layers, mmcv 1": (1, "layers", "layers"),
    "Layers, mmcv 2": (2, "layers", "layers"),
    "Configs": (1, "configs", "configs"),
}


def run(installed: Path, library: str, check: tuple[int, str, str], folder: str) -> list[Call]:
    """Run a check in a process where `import mmcv` gives `library`, "mmcv" or "ours"."""
    generation, module, function = check
    settings = environment(installed, library, generation)
    command = [sys.executable, "-m", "parity_checks.worker", library, module, function, folder]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{module}.{function} failed on {library}:\n{done.stderr[-4000:]}")
    return pickle.loads(Path(folder, f"{library}.pkl").read_bytes())


def _explain(theirs: Call, ours: Call) -> str:
    refused = isinstance(ours.outcome, Refusal)
    return f"{ours.description}: {ours.outcome.error if refused else distance(theirs.outcome, ours.outcome)}"


def compare_training(installed: Path) -> list[str]:
    print("\n| mmcv | run | what | result | largest difference |\n| --- | --- | --- | --- | ---: |")
    faults = []
    for generation in 1, 2:
        with tempfile.TemporaryDirectory() as folder:
            for stage in "train", "load":
                check = generation, "training", stage
                sides = {side: run(installed, side, check, folder) for side in LIBRARIES}
                for theirs, ours in zip(*sides.values(), strict=True):
                    text, gap = verdict(theirs, ours), distance(theirs.outcome, ours.outcome)
                    print(f"| {generation} | {ours.description} | {text} | {gap:.1g} |", flush=True)
                    faults += [_explain(theirs, ours)] * (text == UNEXPLAINED)
    return faults


def compare_calls(installed: Path) -> list[str]:
    print("\n| generated calls | count | result |\n| --- | ---: | --- |")
    faults = []
    for title, check in CALLS.items():
        with tempfile.TemporaryDirectory() as folder:
            pairs = list(zip(*(run(installed, side, check, folder) for side in LIBRARIES), strict=True))
        verdicts = [verdict(*pair) for pair in pairs]
        for text, count in Counter(verdicts).most_common():
            print(f"| {title} | {count} | {text} |", flush=True)
        faults += [_explain(*pair) for pair, text in zip(pairs, verdicts, strict=True) if text == UNEXPLAINED]
        named = [(call.description.partition("(")[0], call.outcome) for call, _ in pairs]
        answered = {name for name, outcome in named if not isinstance(outcome, Refusal)}
        faults += [f"mmcv refused every call of {name}" for name in dict(named).keys() - answered]
    return faults


def compare_padding(installed: Path) -> list[str]:
    print("\n| YOLOX trained on mmcv with `pad_val=114`, tested on | box AP |\n| --- | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        (theirs,), (ours, restored) = (
            run(installed, side, (1, "padding", "scores"), folder) for side in LIBRARIES
        )
    for call in theirs, ours, restored:
        print(f"| {call.description} | {100 * call.outcome:.1f} |")
    is_restored = math.isclose(theirs.outcome, restored.outcome, abs_tol=0.0015)  # mmdet rounds to 0.001.
    return [] if is_restored else [f"{restored.description} does not give mmcv's score"]


PARTS = {
    "calls": compare_calls,
    "training": compare_training,
    "padding": compare_padding,
    "speed": lambda _: compare_speed(),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/parity")
    parser.add_argument("installed", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}, got {', '.join(unknown)}")
    print(f"mmcv 1.7.1 and 2.2.0, on torch {torch.__version__} and OpenCV {cv2.__version__}, with one thread")
    faults = [fault for part in options.parts or PARTS for fault in PARTS[part](options.installed)]
    for fault in faults:
        print(UNEXPLAINED, " ".join(fault.split()), file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
