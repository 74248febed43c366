"""Time each iteration."""

import time

from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["IterTimerHook"]


@HOOKS.register_module()
class IterTimerHook(Hook):
    """Logs `time`, the seconds of an iteration, and `data_time`, those of them spent waiting for the batch.

    In training it adds `throughput`: samples a second over all ranks, from the step's `num_samples`.
    """

    def before_epoch(self, runner: RunnerLike) -> None:
        self.t = time.perf_counter()

    def before_iter(self, runner: RunnerLike) -> None:
        runner.log_buffer.update({"data_time": time.perf_counter() - self.t})

    def after_iter(self, runner: RunnerLike) -> None:
        began, self.t = self.t, time.perf_counter()
        seconds = self.t - began
        runner.log_buffer.update({"time": seconds})
        if runner.mode == "train" and (samples := runner.outputs.get("num_samples")):
            # Weighted by its time, a mean of these is all the samples over all the seconds.
            rate = samples * runner.world_size / seconds
            runner.log_buffer.update({"throughput": rate}, count=round(seconds * 1e9))
