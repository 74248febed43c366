"""An exponential moving average of the model's parameters."""

from typing import Any

import torch

from mmfoundation.checkpoint.state_dict import unwrap
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath

__all__ = ["EMAHook"]


@HOOKS.register_module()
class EMAHook(Hook):
    """Keeps each parameter's average in a buffer `ema_<name>`. Between epochs the two change places.

    At a priority above NORMAL, checkpoints therefore hold the averages under the parameters' names. In a run
    that counts iterations, the two change places for each checkpoint, evaluation and validation phase.

    Args:
        momentum: The share of the new value in an update is `momentum ** interval`.
        interval: Update after every so many iterations.
        warm_up: The share is at most `(1 + iter) / (warm_up + iter)`.
        resume_from: A checkpoint to resume from. The runner's `resume` does as well.
    """

    def __init__(
        self,
        momentum: float = 0.0002,
        interval: int = 1,
        warm_up: int = 100,
        resume_from: StrPath | None = None,
    ) -> None:
        if not 0 < momentum < 1:
            raise ValueError(f"momentum must be between 0 and 1, got {momentum}")
        if not isinstance(interval, int) or interval < 1:
            raise ValueError(f"interval must be a positive integer, got {interval!r}")
        self.momentum = momentum**interval
        self.interval = interval
        self.warm_up = warm_up
        self.checkpoint = resume_from
        self._open_epoch: int | None = None  # None while the averages are in the model
        self._seen_iters = 0
        self._shows_averages = False  # In a run that counts iterations.

    def before_run(self, runner: RunnerLike) -> None:
        model = unwrap(runner.model)
        self._pairs = []
        for name, parameter in list(model.named_parameters()):
            average = parameter.detach().clone()
            model.register_buffer(f"ema_{name.replace('.', '_')}", average)
            self._pairs.append((parameter, average))
        if self.checkpoint is not None:
            runner.resume(self.checkpoint)
        self._seen_iters = runner.iter

    def before_train_epoch(self, runner: RunnerLike) -> None:
        if self._open_epoch is None:  # Otherwise, an epoch is being resumed.
            self._swap()
        self._open_epoch = runner.epoch

    def after_train_iter(self, runner: RunnerLike) -> None:
        self._update(runner.iter)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        self._swap()
        self._open_epoch = None

    def before_train_iter(self, runner: RunnerLike) -> None:
        self._show_averages(runner, False)

    def before_val_iter(self, runner: RunnerLike) -> None:
        self._show_averages(runner, True)

    def before_pause(self, runner: RunnerLike) -> None:
        self._show_averages(runner, True)

    def after_pause(self, runner: RunnerLike) -> None:
        self._show_averages(runner, runner.mode == "val")

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        state = {"open_epoch": self._open_epoch, "seen_iters": self._seen_iters}
        return state | {"shows_averages": self._shows_averages}

    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        self._shows_averages = state.get("shows_averages", False)
        self._show_averages(runner, False)
        self._open_epoch = state["open_epoch"]
        # A hook that comes before this one may have saved the checkpoint, leaving this one a call behind.
        if state["seen_iters"] == runner.iter - 1:
            self._update(runner.iter - 1)
        if self._open_epoch == runner.epoch - 1:
            self.after_train_epoch(runner)

    def _show_averages(self, runner: RunnerLike, wanted: bool) -> None:
        if runner.max_epochs is None and wanted != self._shows_averages:
            self._swap()
            self._shows_averages = wanted

    @torch.no_grad()
    def _update(self, iteration: int) -> None:
        self._seen_iters = iteration + 1
        if iteration % self.interval == 0:
            share = min(self.momentum, (1 + iteration) / max(self.warm_up + iteration, 1))
            for parameter, average in self._pairs:
                average.mul_(1 - share).add_(parameter, alpha=share)

    @torch.no_grad()
    def _swap(self) -> None:
        for parameter, average in self._pairs:
            trained = parameter.clone()
            parameter.copy_(average)
            average.copy_(trained)
