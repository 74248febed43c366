"""Measure the memory and time that reading and writing a large checkpoint take, beside torch's own.

Usage: python tools/checkpoint_memory.py [GIB]. It needs Linux, and thrice that much memory and disk.
"""

import contextlib
import io
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn

from mmfoundation.checkpoint import incremental_save, lazy_load, load_checkpoint
from mmfoundation.cli import main as command
from mmfoundation.profiling.meters import peak_bytes

SIDE = 4096
TENSOR_BYTES = 4 * SIDE**2


def measure(folder: Path, count: int) -> bool:
    """Print a line for each way, and return whether all of ours stay within twice the largest tensor."""
    path, converted = folder / "model.pth", folder / "model.safetensors"
    model = nn.ParameterList(torch.zeros(SIDE, SIDE) for _ in range(count))

    def save() -> None:
        with incremental_save(path) as out:
            out.save({str(i): out.store_early(torch.full((SIDE, SIDE), float(i))) for i in range(count)})

    def load_lazily() -> None:
        with lazy_load(path) as state:
            model.load_state_dict(state)

    ways: dict[str, Callable[[], object]] = {
        "incremental_save": save,
        "lazy_load": load_lazily,
        "load_checkpoint, .pth": lambda: load_checkpoint(model, path),
        "checkpoint strip": lambda: command(["checkpoint", "strip", str(path), str(path)]),
        "checkpoint convert": lambda: command(["checkpoint", "convert", str(path), str(converted)]),
        "load_checkpoint, safetensors": lambda: load_checkpoint(model, converted),
        "torch.load": lambda: model.load_state_dict(torch.load(path)),
    }
    holds = True
    for name, way in ways.items():
        model[-1].data.zero_()
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            peak = peak_bytes(way, torch.device("cpu"))
        if peak is None or ("load" in name and model[-1][-1, -1] != count - 1):
            sys.exit(f"{name} could not be measured, or loaded the wrong weights")
        print(f"{name:30}{peak / 2**20:6.0f} MiB{time.perf_counter() - start:6.1f} s", flush=True)
        holds &= name == "torch.load" or peak <= 2 * TENSOR_BYTES
    return holds


if __name__ == "__main__":
    gibibytes = float(sys.argv[1]) if sys.argv[1:] else 4
    with TemporaryDirectory() as temporary:
        sys.exit(not measure(Path(temporary), round(gibibytes * 2**30 / TENSOR_BYTES)))
