"""Log to TensorBoard."""

import os

from mmfoundation.runner.dist_utils import master_only
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.logger.base import LoggerHook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import import_optional

__all__ = ["TensorboardLoggerHook"]


@HOOKS.register_module()
class TensorboardLoggerHook(LoggerHook):
    """Writes numbers and texts as events into `log_dir`, by default `tf_logs` in the work directory."""

    def __init__(
        self,
        log_dir: str | None = None,
        interval: int = 10,
        ignore_last: bool = True,
        reset_flag: bool = False,
        by_epoch: bool = True,
    ) -> None:
        super().__init__(interval, ignore_last, reset_flag, by_epoch)
        import_optional("tensorboard", "tensorboard")
        self.log_dir = log_dir

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        if runner.rank == 0:
            from torch.utils.tensorboard import SummaryWriter

            self.log_dir = self.log_dir or os.path.join(runner.work_dir or "", "tf_logs")
            self.writer = SummaryWriter(self.log_dir)

    @master_only
    def log(self, runner: RunnerLike) -> None:
        for tag, value in self.get_loggable_tags(runner, allow_text=True).items():
            if self.is_scalar(value):
                self.writer.add_scalar(tag, float(value), self.get_iter(runner))
            else:
                self.writer.add_text(tag, str(value), self.get_iter(runner))
        self.writer.flush()  # A run that is stopped never reaches after_run.

    @master_only
    def after_run(self, runner: RunnerLike) -> None:
        self.writer.close()
