"""Training that is counted in iterations."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from mmfoundation.runner import _training_state
from mmfoundation.runner._cursor import Cursor
from mmfoundation.runner._hook_list import HookSpec
from mmfoundation.runner._training_state import Progress
from mmfoundation.runner.base_runner import BaseRunner, Workflow
from mmfoundation.runner.builder import RUNNERS
from mmfoundation.runner.hooks.logger.base import loggers_of
from mmfoundation.runner.log_buffer import LogBuffer
from mmfoundation.utils import StrPath

__all__ = ["IterBasedRunner", "IterLoader"]


class IterLoader(Cursor):
    """Goes through a data loader again and again, telling its sampler of each new epoch."""

    def __init__(self, dataloader: Any) -> None:
        super().__init__(dataloader)
        self._dataloader = dataloader  # the name by which mmcls reads it
        self._epoch = 0

    @property
    def epoch(self) -> int:
        """How many passes have ended."""
        return self._epoch

    def __len__(self) -> int:
        return len(self.loader)

    def __next__(self) -> Any:
        with suppress(StopIteration):
            return super().__next__()
        self._enter(self._epoch + 1)
        with suppress(StopIteration):
            return super().__next__()
        raise ValueError("the data loader has no batches; is the data set empty, or under a batch?")

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"passes": self._epoch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._enter(state.get("passes", 0))

    def _enter(self, epoch: int) -> None:
        self._epoch = epoch
        sampler = getattr(self.loader, "sampler", None)
        if epoch and hasattr(sampler, "set_epoch"):
            self.loader.sampler.set_epoch(epoch)


@RUNNERS.register_module()
class IterBasedRunner(BaseRunner):
    """Trains for `max_iters` iterations. The lengths in its workflow are iterations too.

    To hooks the whole run is one epoch, with `before_epoch` and `after_epoch` alone.
    """

    #: The training's figures, set aside while a validation phase has a buffer of its own.
    _training_figures: LogBuffer | None = None

    def run(
        self, data_loaders: Sequence[Any], workflow: Workflow, max_iters: int | None = None, **kwargs: Any
    ) -> None:
        self._check_workflow(data_loaders, workflow)
        if max_iters is not None:
            self._max_iters = max_iters
        if self._max_iters is None:
            raise ValueError("an IterBasedRunner needs max_iters")

        loaders = [IterLoader(loader) for loader in data_loaders]
        self._recovery.cursors = list(loaders)
        self.data_loader = loaders[0]
        self._start(workflow, f"{self._max_iters} iterations")
        if self._iter:
            self._estimate_place(
                [each for each, (mode, _) in zip(loaders, workflow, strict=True) if mode == "train"]
            )
        self.call_hook("before_epoch")
        self._recovery.restore()
        self._follow(loaders, workflow, lambda: self._iter >= self._max_iters, kwargs)
        self.call_hook("after_epoch")
        self.call_hook("after_run")

    def train(self, data_loader: IterLoader, **kwargs: Any) -> None:
        """Train for one iteration."""
        self.model.train()
        self.mode, self.data_loader, self._epoch = "train", data_loader, data_loader.epoch
        batch = self._recovery.fetch(data_loader)
        self._iterate(batch, lambda batch: self._call_model(batch, True, self.optimizer, **kwargs))
        self._inner_iter += 1

    @torch.no_grad()
    def val(self, data_loader: IterLoader, **kwargs: Any) -> None:
        """Validate for one iteration. The model's `val_step` gets no optimizer."""
        self.model.eval()
        self.mode, self.data_loader = "val", data_loader
        if self._training_figures is None:
            self._training_figures, self.log_buffer = self.log_buffer, LogBuffer()
        batch = self._recovery.fetch(data_loader)
        self._iterate(batch, functools.partial(self._call_model, train_mode=False, **kwargs))
        self._inner_iter += 1

    def save_checkpoint(  # type: ignore[override]  # The order of the arguments is mmcv's.
        self,
        out_dir: StrPath,
        filename_tmpl: str = "iter_{}.pth",
        meta: dict[str, Any] | None = None,
        save_optimizer: bool = True,
        create_symlink: bool = True,
    ) -> None:
        self._save(out_dir, filename_tmpl.format(self._iter + 1), save_optimizer, meta, create_symlink)

    def register_training_hooks(  # type: ignore[override]  # mmcv's has no timer_config.
        self,
        lr_config: HookSpec,
        optimizer_config: HookSpec = None,
        checkpoint_config: HookSpec = None,
        log_config: Mapping[str, Any] | None = None,
        momentum_config: HookSpec = None,
        custom_hooks_config: HookSpec | Sequence[HookSpec] = None,
    ) -> None:
        """Register the usual hooks. The rate, the checkpoints and the logs count iterations by default."""
        super().register_training_hooks(
            _by_iter(lr_config),
            optimizer_config,
            _by_iter(checkpoint_config),
            log_config and {**log_config, "hooks": list(map(_by_iter, log_config["hooks"]))},
            momentum_config,
            custom_hooks_config=custom_hooks_config,
        )

    def _end_phase(self) -> None:
        if self._training_figures is not None:
            self.log_buffer.output["eval_iter_num"] = self._iter  # The text log's place for it.
            for logger in loggers_of(self):
                logger.after_val_epoch(self)
            self.log_buffer, self._training_figures = self._training_figures, None

    def _estimate_place(self, training: list[IterLoader]) -> None:
        """Where the iterations so far lead in the data, for a checkpoint that does not say."""
        if len(training) == 1:
            with suppress(TypeError, ZeroDivisionError):  # A stream's loader has no length.
                passes, taken = divmod(self._iter, len(training[0]))
                training[0].load_state_dict({"passes": passes, "taken": taken})

    def _progress(self) -> Progress:
        progress = super()._progress()
        return replace(
            progress, steps=progress.steps + (self._stage in ("after_train_iter", "after_val_iter"))
        )

    def _return_to(self, progress: Progress, checkpoint: Mapping[str, Any]) -> None:
        super()._return_to(progress, checkpoint)
        if _training_state.KEY not in checkpoint and "mmfoundation_version" not in checkpoint["meta"]:
            self._iter += 1  # mmcv stores the number of the iteration that it has just run
        self._inner_iter = self._iter


def _by_iter(spec: HookSpec) -> HookSpec:
    return {"by_epoch": False, **spec} if isinstance(spec, Mapping) else spec
