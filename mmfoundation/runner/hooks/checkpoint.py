"""Save checkpoints as the training goes on."""

import itertools
from typing import Any

from mmfoundation.runner.dist_utils import allreduce_params, master_only
from mmfoundation.runner.hooks._output import messages_of, resolve_out_dir
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath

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

    #: The files that this run and those before it have saved and kept, the oldest first.
    _kept: tuple[str, ...] = ()
    _resumed_at = 0  # The iteration, until this run has saved.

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

    def before_run(self, runner: RunnerLike) -> None:
        self.file_client, self.out_dir = resolve_out_dir(runner, self.out_dir, self.file_client_args)
        runner.logger.info(f"Checkpoints go to {self.out_dir}")
        self._resumed_at = runner.iter

    def after_train_epoch(self, runner: RunnerLike) -> None:
        is_due = self.every_n_epochs(runner, self.interval) or (self.save_last and self.is_last_epoch(runner))
        if self.by_epoch and is_due:
            self._save_together(runner)

    def after_train_iter(self, runner: RunnerLike) -> None:
        is_due = self.every_n_iters(runner, self.interval) or (self.save_last and self.is_last_iter(runner))
        if not self.by_epoch and is_due:
            self._save_together(runner)

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        kept = self._older_files(runner) if self.max_keep_ckpts > 0 and runner.rank == 0 else ()
        return {"kept": kept} if kept else {}

    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        self._kept = tuple(state["kept"])

    def _save_together(self, runner: RunnerLike) -> None:
        if self.sync_buffer:
            allreduce_params(runner.model.buffers())
        with runner.paused():
            self._save_checkpoint(runner)

    @master_only
    def _save_checkpoint(self, runner: RunnerLike) -> None:
        self._save_as(runner, self._template().format(self._count(runner)), self.save_optimizer)

    def _save_as(self, runner: RunnerLike, filename: str, save_optimizer: bool) -> None:
        runner.logger.info(f"Saving {filename}")
        arguments = {**self.args, "filename_tmpl": filename}
        with runner._files.saving(self._path(filename), self.file_client_args):
            runner.save_checkpoint(self.out_dir, save_optimizer=save_optimizer, **arguments)
        messages_of(runner)["last_ckpt"] = self._path(filename)
        if self.max_keep_ckpts > 0:
            names = [*self._older_files(runner), filename]
            newest_first = [name for name in dict.fromkeys(reversed(names)) if self._exists(name)]
            for name in newest_first[self.max_keep_ckpts :]:
                runner._files.remove(self._path(name), self.file_client)
            self._kept = tuple(reversed(newest_first[: self.max_keep_ckpts]))
            self._resumed_at = 0

    def _older_files(self, runner: RunnerLike) -> list[str]:
        """A checkpoint does not list itself, and mmcv's list nothing. Those names follow from the counts."""
        if not self._resumed_at:
            return list(self._kept)
        counts = range(self.interval, self._count(runner), self.interval) if self.interval > 0 else range(0)
        regular = [*itertools.takewhile(self._exists, map(self._template().format, reversed(counts)))]
        return [*dict.fromkeys([*self._kept, *reversed(regular), f"iter_{self._resumed_at}.pth"])]

    def _template(self) -> str:
        return self.args.get("filename_tmpl", "epoch_{}.pth" if self.by_epoch else "iter_{}.pth")

    def _count(self, runner: RunnerLike) -> int:
        return 1 + (runner.epoch if self.by_epoch else runner.iter)

    def _path(self, filename: str) -> str:
        return self.file_client.join_path(self.out_dir, filename)

    def _exists(self, filename: str) -> bool:
        return self.file_client.isfile(self._path(filename))
