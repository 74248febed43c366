"""When to log, and what."""

from collections.abc import Collection
from numbers import Number
from typing import Any

import numpy as np
from torch import Tensor

from mmfoundation.runner.hooks.hook import Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["LoggerHook", "loggers_of"]


class LoggerHook(Hook):
    """The base of loggers. A new one only needs `log`.

    Args:
        interval: Log the means of this many iterations.
        ignore_last: Drop the shorter interval at the end of an epoch, unless it is the whole epoch.
        reset_flag: Clear the figures after logging them. The runner's last logger always does.
        by_epoch: Count the interval, and number the iterations, from the start of each epoch.
    """

    def __init__(
        self, interval: int = 10, ignore_last: bool = True, reset_flag: bool = False, by_epoch: bool = True
    ) -> None:
        self.interval, self.ignore_last = interval, ignore_last
        self.reset_flag, self.by_epoch = reset_flag, by_epoch

    def log(self, runner: RunnerLike) -> Any:
        """Write `runner.log_buffer.output`."""
        raise NotImplementedError(f"{type(self).__name__} must define log")

    def before_run(self, runner: RunnerLike) -> None:
        for last in loggers_of(runner)[-1:]:
            last.reset_flag = True

    def before_epoch(self, runner: RunnerLike) -> None:
        runner.log_buffer.clear()

    def after_train_iter(self, runner: RunnerLike) -> None:
        every = self.every_n_inner_iters if self.by_epoch else self.every_n_iters
        if every(runner, self.interval):
            runner.log_buffer.average(self.interval)
        elif self._logs_the_rest(runner) and self.end_of_epoch(runner):
            runner.log_buffer.average(self.get_iter(runner, inner_iter=True) % max(self.interval, 1))
        self._log_if_ready(runner)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        self._log_if_ready(runner)  # An evaluation may have left its scores.

    def after_val_epoch(self, runner: RunnerLike) -> None:
        runner.log_buffer.average()
        self._log_if_ready(runner)

    @staticmethod
    def is_scalar(val: Any, include_np: bool = True, include_torch: bool = True) -> bool:
        """Whether `val` is a number, an array without dimensions, or a tensor of one element."""
        if isinstance(val, np.ndarray):
            return include_np and val.ndim == 0
        if isinstance(val, Tensor):
            return include_torch and val.numel() == 1
        return isinstance(val, Number)

    def get_mode(self, runner: RunnerLike) -> str:
        """The kind of figures at hand: "train", or "val", which includes evaluations during training."""
        return "train" if _is_training(runner) and "time" in runner.log_buffer.output else "val"

    def get_epoch(self, runner: RunnerLike) -> int:
        """The number, from 1, of the epoch being trained or validated."""
        return runner.epoch + 1 if _is_training(runner) else runner.epoch

    def get_iter(self, runner: RunnerLike, inner_iter: bool = False) -> int:
        """The iteration's number from 1: in its epoch with `inner_iter` and `by_epoch`, else in the run."""
        return 1 + (runner.inner_iter if inner_iter and self.by_epoch else runner.iter)

    def get_lr_tags(self, runner: RunnerLike) -> dict[str, float]:
        """The learning rate of each optimizer's first group."""
        return _first_groups("learning_rate", runner.current_lr()) if runner.optimizer else {}

    def get_momentum_tags(self, runner: RunnerLike) -> dict[str, float]:
        """The momentum of each optimizer's first group."""
        return _first_groups("momentum", runner.current_momentum()) if runner.optimizer else {}

    def get_loggable_tags(
        self,
        runner: RunnerLike,
        allow_scalar: bool = True,
        allow_text: bool = False,
        add_mode: bool = True,
        tags_to_skip: Collection[str] = ("time", "data_time"),
    ) -> dict[str, Any]:
        """The figures at hand, named like "train/loss" with `add_mode`, then the rates and momenta."""

        def is_wanted(value: Any) -> bool:
            return allow_text if isinstance(value, str) else allow_scalar or not self.is_scalar(value)

        prefix = f"{self.get_mode(runner)}/" if add_mode else ""
        output = runner.log_buffer.output
        tags = {
            f"{prefix}{k}": value for k, value in output.items() if k not in tags_to_skip and is_wanted(value)
        }
        return tags | self.get_lr_tags(runner) | self.get_momentum_tags(runner)

    def _logs_the_rest(self, runner: RunnerLike) -> bool:
        is_short = self.by_epoch and runner.max_epochs is not None and runner.inner_iter + 1 < self.interval
        return is_short or not self.ignore_last

    def _log_if_ready(self, runner: RunnerLike) -> None:
        if runner.log_buffer.ready:
            self.log(runner)
            if self.reset_flag:
                runner.log_buffer.clear_output()


def loggers_of(runner: RunnerLike) -> list[LoggerHook]:
    return [hook for hook in runner.hooks if isinstance(hook, LoggerHook)]


def _is_training(runner: RunnerLike) -> bool:
    if runner.mode not in ("train", "val"):
        raise ValueError(f"the runner's mode must be 'train' or 'val', got {runner.mode!r}")
    return runner.mode == "train"


def _first_groups(tag: str, values: Any) -> dict[str, float]:
    if isinstance(values, dict):
        return {f"{tag}/{name}": groups[0] for name, groups in values.items()}
    return {tag: values[0]}
