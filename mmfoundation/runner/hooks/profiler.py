"""Run torch's profiler over the start of a run."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import profiler

from mmfoundation.runner.dist_utils import master_only
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath, atomic_path

__all__ = ["ProfilerHook"]

_ACTIVITIES = {"cpu": profiler.ProfilerActivity.CPU, "cuda": profiler.ProfilerActivity.CUDA}
_Handler = Callable[[profiler.profile], None]


@HOOKS.register_module()
class ProfilerHook(Hook):
    """Profiles rank 0 from the start of a run, or from where it resumes.

    Args:
        by_epoch: `profile_iters` counts epochs rather than iterations.
        profile_iters: How many to profile.
        activities: "cpu" and "cuda". One that this machine lacks is left out.
        schedule: Arguments of `torch.profiler.schedule`.
        on_trace_ready: A function of the profiler; `dict(type="log_trace", ...)`, which logs its table;
            or `dict(type="tb_trace", dir_name=...)`, which writes a trace below the work directory.
        record_shapes: Passed to `torch.profiler.profile`, like the next three.
        json_trace_path: Where to write a trace for Perfetto or Chrome.
    """

    def __init__(
        self,
        by_epoch: bool = True,
        profile_iters: int = 1,
        activities: Sequence[str] = ("cpu", "cuda"),
        schedule: Mapping[str, int] | None = None,
        on_trace_ready: _Handler | Mapping[str, Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        json_trace_path: StrPath | None = None,
    ) -> None:
        if profile_iters < 1:
            raise ValueError(f"profile_iters must be at least 1, got {profile_iters}")
        if not activities or any(name.lower() not in _ACTIVITIES for name in activities):
            raise ValueError(f"activities must be a list of 'cpu' and 'cuda', got {activities!r}")
        kind = on_trace_ready.get("type") if isinstance(on_trace_ready, Mapping) else None
        if not (on_trace_ready is None or callable(on_trace_ready) or kind in ("log_trace", "tb_trace")):
            raise ValueError(
                "on_trace_ready must be a function, or a dict whose type is 'log_trace' or 'tb_trace', "
                f"got {on_trace_ready!r}"
            )
        self.by_epoch, self.profile_iters = by_epoch, profile_iters
        self.on_trace_ready, self.json_trace_path = on_trace_ready, json_trace_path
        self._options: dict[str, Any] = dict(
            activities={_ACTIVITIES[name.lower()] for name in activities} & profiler.supported_activities(),
            schedule=profiler.schedule(**schedule) if schedule else None,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
        )
        self._left = 0  # Epochs or iterations. It is above 0 while the profiler runs.

    @master_only
    def before_run(self, runner: RunnerLike) -> None:
        unit, total = ("epochs", runner.max_epochs) if self.by_epoch else ("iterations", runner.max_iters)
        if self.profile_iters > (total or 0):
            raise ValueError(f"cannot profile {self.profile_iters} {unit} of a run that has {total or 0}")
        runner.logger.info(f"Profiling {self.profile_iters} {unit}")
        self.profiler = profiler.profile(on_trace_ready=self._handler(runner), **self._options)
        self.profiler.start()
        self._left = self.profile_iters

    def after_train_iter(self, runner: RunnerLike) -> None:
        if self._left:
            self.profiler.step()
            if not self.by_epoch:
                self._count_down(runner, 1)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        if self._left and self.by_epoch:
            self._count_down(runner, 1)

    def after_run(self, runner: RunnerLike) -> None:
        if self._left:  # A resumed run may be shorter than the profile.
            self._count_down(runner, self._left)

    def _count_down(self, runner: RunnerLike, count: int) -> None:
        self._left -= count
        if not self._left:
            runner.logger.info("Collecting the profile, which can take minutes")
            self.profiler.stop()
            if self.json_trace_path is not None:
                with atomic_path(self.json_trace_path) as path:
                    self.profiler.export_chrome_trace(str(path))

    def _handler(self, runner: RunnerLike) -> _Handler | None:
        if not isinstance(self.on_trace_ready, Mapping):
            return self.on_trace_ready
        options = dict(self.on_trace_ready)
        if options.pop("type") == "log_trace":
            return lambda profile: runner.logger.info(f"\n{profile.key_averages().table(**options)}")
        folder = os.path.join(runner.work_dir or "", options.pop("dir_name", "tf_tracing_logs"))
        runner.logger.info(f"Traces go to {folder}")
        return profiler.tensorboard_trace_handler(folder, **options)
