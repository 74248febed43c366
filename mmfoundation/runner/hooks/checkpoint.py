"""Save checkpoints as the training goes on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mmfoundation.runner.dist_utils import allreduce_params, master_only
from mmfoundation.runner.hooks._output import messages_of, resolve_out_dir
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.utils import StrPath

if TYPE_CHECKING:
    from mmfoundation.runner.base_runner import BaseRunner

__all__ = ["CheckpointHook"]


@HOOKS.register_module()
class CheckpointHook(Hook):
    """Saves epoch_N.pth or iter_N.pth. Register it on every rank: each has a part in an exact resume.

    Args:
        interval: Save after every so many epochs or iterations; -1 for never.
        by_epoch: Count epochs, not iterations.
        save_optimizer: Save the optimizer's state too.
        out_dir: A folder or URI, in which a folder named like `work_dir` is used instead of it.
        max_keep_ckpts: Remove older checkpoints beyond this many, once the new one is safe; -1 keeps all.
        save_last: Save at the end of training, whatever the interval.
        sync_buffer: First average the model's buffers over the ranks.
        file_client_args: Arguments for `FileClient`, if the URI alone does not choose the storage.
        **kwargs: Arguments for the runner's `save_checkpoint`, such as `filename_tmpl` and `meta`.
    """

    def __init__(
        self,
        interval: int = -1,
        by_epoch: bool = True,
        save_optimizer: bool = True,
        out_dir: StrPath | None = None,
        max_keep_ckpts: int = -1,
        save_last: bool = True,
        sync_buffer: bool = False,
        file_client_args: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.interval = interval
        self.by_epoch = by_epoch
        self.save_optimizer = save_optimizer
        self.out_dir: Any = out_dir
        self.max_keep_ckpts = max_keep_ckpts
        self.save_last = save_last
        self.sync_buffer = sync_buffer
        self.file_client_args = file_client_args
        self.args = kwargs

    def before_run(self, runner: BaseRunner) -> None:
        self.file_client, self.out_dir = resolve_out_dir(runner, self.out_dir, self.file_client_args)
        runner.logger.info(f"Checkpoints go to {self.out_dir}")

    def after_train_epoch(self, runner: BaseRunner) -> None:
        is_due = self.every_n_epochs(runner, self.interval) or (self.save_last and self.is_last_epoch(runner))
        if self.by_epoch and is_due:
            self._save_together(runner)

    def after_train_iter(self, runner: BaseRunner) -> None:
        is_due = self.every_n_iters(runner, self.interval) or (self.save_last and self.is_last_iter(runner))
        if not self.by_epoch and is_due:
            self._save_together(runner)

    def _save_together(self, runner: BaseRunner) -> None:
        if self.sync_buffer:
            allreduce_params(runner.model.buffers())
        with runner.paused():
            self._save_checkpoint(runner)

    @master_only
    def _save_checkpoint(self, runner: BaseRunner) -> None:
        count = 1 + (runner.epoch if self.by_epoch else runner.iter)
        template = self.args.get("filename_tmpl", "epoch_{}.pth" if self.by_epoch else "iter_{}.pth")
        filename = template.format(count)
        runner.logger.info(f"Saving {filename}")
        arguments = {**self.args, "filename_tmpl": filename}
        runner.save_checkpoint(self.out_dir, save_optimizer=self.save_optimizer, **arguments)
        messages_of(runner)["last_ckpt"] = self.file_client.join_path(self.out_dir, filename)

        if self.max_keep_ckpts > 0 and self.interval > 0:
            earlier = range(self.interval, count, self.interval)[::-1]
            for old in map(template.format, earlier[self.max_keep_ckpts - 1 :]):
                path = self.file_client.join_path(self.out_dir, old)
                if old == filename or not self.file_client.isfile(path):  # The template may have no number.
                    break
                self.file_client.remove(path)
