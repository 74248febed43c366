"""The state of the global random generators, as tensors that a checkpoint or shared memory can hold."""

import math
import random
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

__all__ = ["get_host_state", "get_state", "preserved", "set_host_state", "set_state"]

# Python's, then numpy's: the twister's 624 words, its position, and the spare Gaussian sample or NaN.
_TWISTER = struct.Struct("<625Id")


def get_host_state() -> Tensor:
    """Python's, numpy's and torch's CPU generators, as bytes whose number never changes."""
    _, python_words, python_spare = random.getstate()
    legacy: Any = np.random.get_state()
    _, numpy_words, position, has_spare, numpy_spare = legacy
    packed = _TWISTER.pack(*python_words, math.nan if python_spare is None else python_spare)
    packed += _TWISTER.pack(*numpy_words.tolist(), position, numpy_spare if has_spare else math.nan)
    return torch.cat([torch.frombuffer(bytearray(packed), dtype=torch.uint8), torch.get_rng_state()])


def set_host_state(state: Tensor) -> None:
    state = state.cpu()
    python, numpy = _TWISTER.iter_unpack(state[: 2 * _TWISTER.size].numpy().tobytes())
    random.setstate((random.Random.VERSION, python[:-1], None if math.isnan(python[-1]) else python[-1]))
    *words, position, spare = numpy
    np.random.set_state(("MT19937", np.array(words, np.uint32), position, not math.isnan(spare), spare))
    torch.set_rng_state(state[2 * _TWISTER.size :].clone())


def get_state(device: torch.device) -> dict[str, Tensor]:
    """The host's generators, and that of the model's `device`, which need not be torch's current one."""
    return {"host": get_host_state()} | (
        {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    )


def set_state(state: dict[str, Tensor], device: torch.device) -> None:
    set_host_state(state["host"])
    if "cuda" in state and device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"].cpu().clone(), device)


@contextmanager
def preserved() -> Iterator[None]:
    """Whatever the block draws, on any device, the numbers that are drawn after it stay the same."""
    host, gpus = get_host_state(), torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    try:
        yield
    finally:
        set_host_state(host)
        torch.cuda.set_rng_state_all(gpus)
