"""Training that is counted in passes over the data."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from mmfoundation.checkpoint import _random_state
from mmfoundation.runner._cursor import Cursor
from mmfoundation.runner._training_state import Progress
from mmfoundation.runner.base_runner import BaseRunner, Workflow
from mmfoundation.runner.builder import RUNNERS
from mmfoundation.utils import StrPath

__all__ = ["EpochBasedRunner"]


@RUNNERS.register_module(name=["EpochBasedRunner", "Runner"])  # The second is what old configs say.
class EpochBasedRunner(BaseRunner):
    """Trains for `max_epochs` epochs. The lengths in its workflow are epochs too."""

    #: The iteration at which the training epoch in progress began; None between epochs.
    _epoch_start: int | None = None
    #: The batches in an epoch as the run began, and the same for a run that is being resumed.
    _epoch_length: int | None = None
    _resumed_length: int | None = None
    _has_other_ranks = False

    def run(
        self, data_loaders: Sequence[Any], workflow: Workflow, max_epochs: int | None = None, **kwargs: Any
    ) -> None:
        self._check_workflow(data_loaders, workflow)
        if max_epochs is not None:
            self._max_epochs = max_epochs
        if self._max_epochs is None:
            raise ValueError("an EpochBasedRunner needs max_epochs")
        training = (
            loader for loader, (mode, _) in zip(data_loaders, workflow, strict=True) if mode == "train"
        )
        if (loader := next(training, None)) is not None:
            self._count_iters(loader)
            self._epoch_length = len(loader)
            self._fit_to_epoch_length()

        self._recovery.cursors = [Cursor(loader) for loader in data_loaders]
        self._start(workflow, f"{self._max_epochs} epochs")
        self._fit_to_epoch_length()  # A hook may have resumed.
        self._recovery.restore()
        self._follow(data_loaders, workflow, lambda: self._epoch >= self._max_epochs, kwargs)
        self.call_hook("after_run")

    def train(self, data_loader: Any, **kwargs: Any) -> None:
        """Train for one epoch, or for the rest of one that was interrupted."""
        self.model.train()
        self.mode, self.data_loader = "train", data_loader
        self._count_iters(data_loader)
        # Hooks set an epoch up here, so they must see a resumed one begin. What they do to weights is done.
        is_resumed = self._epoch_start is not None
        with _weights_and_random_state_preserved(self.model) if is_resumed else nullcontext():
            self.call_hook("before_train_epoch")
        if not is_resumed:
            self._epoch_start = self._iter
        self._pass_over(data_loader, train_mode=True, **kwargs)
        self._epoch_start = None
        self.call_hook("after_train_epoch")
        self._epoch += 1

    @torch.no_grad()
    def val(self, data_loader: Any, **kwargs: Any) -> None:
        """Validate for one epoch. `kwargs` are for training alone."""
        self.model.eval()
        self.mode, self.data_loader = "val", data_loader
        self.call_hook("before_val_epoch")
        self._pass_over(data_loader, train_mode=False)
        self.call_hook("after_val_epoch")

    def run_iter(self, data_batch: Any, train_mode: bool, **kwargs: Any) -> None:
        """Run the model on one batch, and keep its `outputs`."""
        self._call_model(data_batch, train_mode, self.optimizer, **kwargs)

    def save_checkpoint(
        self,
        out_dir: StrPath,
        filename_tmpl: str = "epoch_{}.pth",
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        create_symlink: bool = True,
    ) -> None:
        self._save(out_dir, filename_tmpl.format(self._epoch + 1), save_optimizer, meta, create_symlink)

    def _count_iters(self, loader: Sized) -> None:
        if len(loader) == 0:
            raise ValueError(
                "the training data loader has no batches; is the data set empty, or under a batch?"
            )
        self._max_iters = self._max_epochs * len(loader)

    def _fit_to_epoch_length(self) -> None:
        """After a resume with another batch size, schedules need the iterations in the new unit."""
        before, now, self._resumed_length = self._resumed_length, self._epoch_length, None
        if before is None or now is None or (before == now and not self._has_other_ranks):
            return
        self._iter = self._epoch * now
        self._epoch_start = None if self._epoch_start is None else self._iter
        self._recovery.forget_places()
        if before != now:
            self.logger.warning(
                f"An epoch had {before} batches and now has {now}, so epoch {self._epoch + 1} begins at "
                f"iteration {self._iter}. Warm-ups and intervals that count iterations are not rescaled."
            )

    def _pass_over(self, loader: Any, **kwargs: Any) -> None:
        cursor = next((each for each in self._recovery.cursors if each.loader is loader), Cursor(loader))
        self._inner_iter = max(cursor.taken - 1, 0)
        for batch in map(self._recovery.fetch, itertools.repeat(cursor)):  # until fetch raises StopIteration
            self._inner_iter = cursor.taken - 1
            self._iterate(batch, functools.partial(self.run_iter, **kwargs))

    def _progress(self) -> Progress:
        progress = replace(super()._progress(), epoch_length=self._epoch_length)
        if self._stage == "after_train_epoch":
            return replace(progress, epoch=progress.epoch + 1, steps=progress.steps + 1)
        return replace(progress, epoch_start=self._epoch_start)

    def _return_to(self, progress: Progress, checkpoint: Mapping[str, Any]) -> None:
        super()._return_to(progress, checkpoint)
        self._epoch_start = progress.epoch_start
        finished = progress.iter if progress.epoch_start is None else progress.epoch_start
        self._resumed_length = progress.epoch_length or (
            finished // progress.epoch if progress.epoch else None
        )
        self._has_other_ranks = progress.world_size not in (None, self._world_size)
        if progress.world_size and self._has_other_ranks:
            # An epoch that was begun starts over. Its new length is a guess until `run` sees the loader.
            start = self._iter if self._epoch_start is None else self._epoch_start
            self._iter = start * progress.world_size // self._world_size
            self._epoch_start = None if self._epoch_start is None else self._iter


@contextmanager
def _weights_and_random_state_preserved(model: nn.Module) -> Iterator[None]:
    tensors = [*model.parameters(), *model.buffers()]
    copies = [tensor.detach().to("cpu", copy=True) for tensor in tensors]
    with _random_state.preserved():
        yield
    for tensor, copy in zip(tensors, copies, strict=True):
        tensor.detach().copy_(copy)
