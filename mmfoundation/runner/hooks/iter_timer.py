"""Time each iteration."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from mmfoundation.runner.hooks.hook import HOOKS, Hook

if TYPE_CHECKING:
    from mmfoundation.runner.base_runner import BaseRunner

__all__ = ["IterTimerHook"]


@HOOKS.register_module()
class IterTimerHook(Hook):
    """Logs `time`, the seconds of an iteration, and `data_time`, those of them spent waiting for the batch.

    In training it adds `throughput`: samples a second over all ranks, from the step's `num_samples`.
    """

    def before_epoch(self, runner: BaseRunner) -> None:
        self.t = time.perf_counter()

    def before_iter(self, runner: BaseRunner) -> None:
        runner.log_buffer.update({"data_time": time.perf_counter() - self.t})

    def after_iter(self, runner: BaseRunner) -> None:
        began, self.t = self.t, time.perf_counter()
        seconds = self.t - began
        runner.log_buffer.update({"time": seconds})
        if runner.mode == "train" and (samples := runner.outputs.get("num_samples")):
            # Weighted by its time, a mean of these is all the samples over all the seconds.
            rate = samples * runner.world_size / seconds
            runner.log_buffer.update({"throughput": rate}, count=round(seconds * 1e9))
