"""Figures on their way from the model and the hooks to the loggers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

__all__ = ["LogBuffer"]


class LogBuffer:
    """Collects figures, and averages them into `output`, which loggers write once it is `ready`."""

    def __init__(self) -> None:
        self.val_history: dict[str, list[Any]] = {}
        self.n_history: dict[str, list[int]] = {}
        self.output: dict[str, Any] = {}
        self.ready = False

    def update(self, vars: Mapping[str, Any], count: int = 1) -> None:
        """Record figures, each of them a mean over `count` samples."""
        if not isinstance(vars, Mapping):
            raise TypeError(f"expected a dict of figures, got {type(vars).__name__}")
        for name, value in vars.items():
            self.val_history.setdefault(name, []).append(value)
            self.n_history.setdefault(name, []).append(count)

    def average(self, n: int = 0) -> None:
        """Put into `output` each figure's mean over its last `n` records, or with 0 over all of them."""
        if n < 0:
            raise ValueError(f"n must not be negative, got {n}")
        for name, history in self.val_history.items():
            values = history[-n:] = [float(value) for value in history[-n:]]  # This frees tensors.
            self.output[name] = np.average(values, weights=self.n_history[name][-n:])
        self.ready = True

    def clear_output(self) -> None:
        self.output.clear()
        self.ready = False

    def clear(self) -> None:
        self.clear_output()
        self.val_history.clear()
        self.n_history.clear()
