"""Log to Weights & Biases."""

import os
from typing import Any

from mmfoundation.runner.dist_utils import master_only
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.logger.base import LoggerHook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import import_optional, scandir

__all__ = ["WandbLoggerHook"]


@HOOKS.register_module()
class WandbLoggerHook(LoggerHook):
    """Logs to a new W&B run.

    Args:
        init_kwargs: Arguments of `wandb.init`.
        commit: Send each row once its iteration is over, rather than with the next row.
        with_step: Use the iteration as W&B's step. Otherwise it is logged as `global_step`.
        log_artifact: At the end, upload the files of the work directory that end in `out_suffix`.
        define_metric_cfg: How to summarise metrics, such as `{"val/mAP": "max"}`.
    """

    def __init__(
        self,
        init_kwargs: dict[str, Any] | None = None,
        interval: int = 10,
        ignore_last: bool = True,
        reset_flag: bool = False,
        commit: bool = True,
        by_epoch: bool = True,
        with_step: bool = True,
        log_artifact: bool = True,
        out_suffix: str | tuple[str, ...] = (".log.json", ".log", ".py"),
        define_metric_cfg: dict[str, str] | None = None,
    ) -> None:
        super().__init__(interval, ignore_last, reset_flag, by_epoch)
        self.init_kwargs, self.define_metric_cfg = init_kwargs, define_metric_cfg
        self.commit, self.with_step = commit, with_step
        self.log_artifact = log_artifact
        self.out_suffix = out_suffix if isinstance(out_suffix, str) else tuple(out_suffix)
        self._open_step: int | None = None
        self.import_wandb()

    def import_wandb(self) -> None:
        self.wandb = import_optional("wandb", "wandb")

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        if runner.rank == 0:
            self.wandb.init(**(self.init_kwargs or {}))
            for metric, summary in (self.define_metric_cfg or {}).items():
                self.wandb.define_metric(metric, summary=summary)

    @master_only
    def log(self, runner: RunnerLike) -> None:
        tags, step = self.get_loggable_tags(runner), self.get_iter(runner)
        if self.with_step:
            # W&B drops whatever comes for a step that is committed, and an evaluation may share this one.
            self.wandb.log(tags, step=step, commit=False)
            self._open_step = step if self.commit else None
        else:
            self.wandb.log({**tags, "global_step": step}, commit=self.commit)

    def before_train_iter(self, runner: RunnerLike) -> None:
        super().before_train_iter(runner)
        if self._open_step is not None and self._open_step < self.get_iter(runner):
            if self.wandb.run.step == self._open_step:  # Other code may have committed it.
                self.wandb.log({}, commit=True)
            self._open_step = None

    @master_only
    def after_run(self, runner: RunnerLike) -> None:
        if self.log_artifact and runner.work_dir:
            artifact = self.wandb.Artifact("artifacts", type="model")
            for name in scandir(runner.work_dir, self.out_suffix, recursive=True):
                if not name.startswith(f"wandb{os.sep}"):  # Its own logs, if its folder is here.
                    artifact.add_file(os.path.join(runner.work_dir, name), name=name)
            self.wandb.log_artifact(artifact)
        self.wandb.finish()
