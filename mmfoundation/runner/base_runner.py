"""What the two training loops share: the counters, the workflow, saving and resuming."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch import nn
from torch.optim import Optimizer

from mmfoundation.checkpoint import load_checkpoint, save_checkpoint
from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.checkpoint.state_dict import unwrap
from mmfoundation.fileio import FileClient
from mmfoundation.parallel import get_dist_info
from mmfoundation.parallel.shards import is_sharded
from mmfoundation.runner import _training_state
from mmfoundation.runner._hook_list import HookList
from mmfoundation.runner._latest import mark_latest
from mmfoundation.runner._optimizer_settings import differences
from mmfoundation.runner._own_files import OwnFiles
from mmfoundation.runner._recovery import Recovery
from mmfoundation.runner._sharding import Shards, shard
from mmfoundation.runner._training_state import Progress
from mmfoundation.runner.log_buffer import LogBuffer
from mmfoundation.runner.utils import get_host_info, get_time_str
from mmfoundation.utils import StrPath, get_logger, mkdir_or_exist

__all__ = ["BaseRunner", "Workflow"]

#: Phases and their lengths, such as [("train", 2), ("val", 1)], which repeat until training is finished.
Workflow = Sequence[tuple[str, int]]


class BaseRunner(HookList, ABC):
    """Runs a model's steps, and calls hooks around them for everything else.

    Args:
        model: Has `train_step(batch, optimizer)` and, for validation, `val_step`. Each returns a dict with
            `loss` and, for the logs, `log_vars` and `num_samples`.
        batch_processor: `batch_processor(model, batch, train_mode=...)`, for a model without those methods.
        optimizer: An optimizer, or several by name.
        work_dir: The folder for checkpoints and logs.
        logger: By default, the logger "mmfoundation".
        meta: Anything to keep in checkpoints and at the head of the log.
        max_iters: How many iterations to train for.
        max_epochs: How many epochs to train for. Give one of the two.
        fully_shard: Divide the weights, gradients and optimizer state among the ranks. True, or arguments of
            `MMFullyShardedDataParallel`, which replaces the model's wrapper. A lone process ignores it.
    """

    #: How long after SIGTERM a run that has not managed to save is ended all the same.
    grace_seconds = 300.0

    # What hooks see of the step in progress.
    data_loader: Any
    data_batch: Any
    outputs: dict[str, Any]

    def __init__(
        self,
        model: nn.Module,
        batch_processor: Callable[..., dict[str, Any]] | None = None,
        optimizer: Optimizer | dict[str, Optimizer] | None = None,
        work_dir: StrPath | None = None,
        logger: logging.Logger | None = None,
        meta: dict[str, Any] | None = None,
        max_iters: int | None = None,
        max_epochs: int | None = None,
        *,
        fully_shard: bool | Mapping[str, Any] = False,
    ) -> None:
        super().__init__()
        _check_steps(model, batch_processor)
        for name, each in _by_name(optimizer).items():
            _check_type(f"optimizer[{name!r}]" if name else "optimizer", each, Optimizer)
        _check_type("logger", logger, logging.Logger)
        _check_type("meta", meta, dict)
        if max_iters is not None and max_epochs is not None:
            raise ValueError(f"give max_iters or max_epochs, not both; got {max_iters} and {max_epochs}")

        optimizers = list(_by_name(optimizer).values())
        self.model: Any = shard(model, optimizers, fully_shard)
        has_shards = isinstance(model, nn.Module) and any(map(is_sharded, self.model.parameters()))
        self._shards = Shards(self.model, optimizers) if has_shards else None
        self.batch_processor = batch_processor
        self.optimizer: Any = optimizer
        self.logger = logger or get_logger("mmfoundation")
        self.meta = meta
        self.work_dir = None if work_dir is None else os.path.abspath(os.path.expanduser(work_dir))
        if self.work_dir:
            mkdir_or_exist(self.work_dir)
        self.timestamp = get_time_str()
        self.mode: str | None = None
        self.log_buffer = LogBuffer()

        self._rank, self._world_size = get_dist_info()
        self._max_iters: Any = max_iters
        self._max_epochs: Any = max_epochs
        self._epoch = self._iter = self._inner_iter = self._steps = 0
        self._stage: str | None = None
        self._files = OwnFiles()
        self._recovery = Recovery(self)

    @property
    def model_name(self) -> str:
        return type(unwrap(self.model)).__name__

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def world_size(self) -> int:
        return self._world_size

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0."""
        return self._epoch

    @property
    def iter(self) -> int:
        """The training iteration in progress, from 0 at the start of the run."""
        return self._iter

    @property
    def inner_iter(self) -> int:
        """The iteration in progress, from 0 at the start of the epoch or the phase."""
        return self._inner_iter

    @property
    def max_epochs(self) -> Any:
        return self._max_epochs

    @property
    def max_iters(self) -> Any:
        return self._max_iters

    @abstractmethod
    def train(self, *args: Any, **kwargs: Any) -> None:
        """One step of a "train" phase."""

    @abstractmethod
    def val(self, *args: Any, **kwargs: Any) -> None:
        """One step of a "val" phase."""

    @abstractmethod
    def run(self, data_loaders: Sequence[Any], workflow: Workflow, **kwargs: Any) -> None:
        """Go through the workflow, with one loader for each phase. `kwargs` go to the model's steps."""

    @abstractmethod
    def save_checkpoint(
        self,
        out_dir: StrPath,
        filename_tmpl: str,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        create_symlink: bool = True,
    ) -> None:
        """Save all that `resume` needs. With `create_symlink`, `latest.pth` leads to the file."""

    def call_hook(self, fn_name: str) -> None:
        """Call the stage `fn_name` of every hook."""
        outer, self._stage = self._stage, fn_name
        try:
            for hook in self._hooks:
                getattr(hook, fn_name)(self)
        finally:
            self._stage = outer

    def current_lr(self) -> Any:
        """The rate of each parameter group: a list, or for several optimizers a dict of lists."""
        return self._of_each_group(lambda group: group["lr"])

    def current_momentum(self) -> Any:
        """Like `current_lr`. Adam's momentum is its first beta, and that of an optimizer without any is 0."""
        return self._of_each_group(lambda group: group.get("momentum", group.get("betas", [0])[0]))

    def load_checkpoint(
        self,
        filename: StrPath,
        map_location: MapLocation = "cpu",
        strict: bool = False,
        revise_keys: Sequence[tuple[str, str]] = ((r"^module\.", ""),),
    ) -> Any:
        """Load only a checkpoint's weights, and return the checkpoint."""
        return load_checkpoint(self.model, filename, map_location, strict, self.logger, revise_keys)

    def resume(
        self, checkpoint: StrPath, resume_optimizer: bool = True, map_location: MapLocation = "default"
    ) -> None:
        """Have the next `run` go on from where `checkpoint` was saved.

        Weights, optimizer, counters and meta are restored now. The random state, the place in the data, the
        hooks' states and any weights that hooks add to the model follow once every `before_run` has run.
        """
        saved = self.load_checkpoint(checkpoint, "cpu" if map_location == "default" else map_location)
        progress, ranks = _training_state.unpack(saved, os.fspath(checkpoint))
        if resume_optimizer and "optimizer" in saved:
            for name, optimizer in _by_name(self.optimizer).items():
                state = saved["optimizer"][name] if name else saved["optimizer"]
                for difference in differences(optimizer, state, progress.optimizers.get(name)):
                    self.logger.warning(difference)
                optimizer.load_state_dict(state)

        own_meta, saved_meta = self.meta or {}, saved.get("meta", {})
        messages = {**own_meta.get("hook_msgs", {}), **saved_meta.get("hook_msgs", {})}
        self.meta = {**saved_meta, **own_meta, "hook_msgs": messages}

        self._recovery.load(ranks, progress, saved.get("state_dict", {}))
        self._return_to(progress, saved)
        self._files.origin = os.fspath(checkpoint), progress.iter
        self.logger.info(f"Resumed after {self.epoch} epochs and {self.iter} iterations")

    def paused(self, *, all_ranks: bool = True, interruptible: bool = False) -> AbstractContextManager[None]:
        """A block for a hook's work that is no part of the training, such as saving and evaluating.

        It leaves the random state as it found it, and a checkpoint saved within it resumes exactly.

        Args:
            all_ranks: Every rank enters the block, so that their states can be gathered.
            interruptible: On SIGTERM, save and exit without waiting for the block's end.
        """
        return self._recovery.paused(all_ranks, interruptible)

    def _progress(self) -> Progress:
        """What is finished. The counters move only after a stage's hooks, where checkpoints are saved."""
        finished_iters = self._iter + (self._stage == "after_train_iter")
        kinds = {name: type(optimizer).__name__ for name, optimizer in _by_name(self.optimizer).items()}
        return Progress(
            self._epoch, finished_iters, self._steps, world_size=self._world_size, optimizers=kinds
        )

    def _return_to(self, progress: Progress, checkpoint: Mapping[str, Any]) -> None:
        self._epoch, self._iter, self._steps = progress.epoch, progress.iter, progress.steps

    def _save(
        self, folder: StrPath, filename: str, optimizer: bool, meta: dict[str, Any] | None, latest: bool
    ) -> None:
        _check_type("meta", meta, dict)
        if self._shards and not self._recovery.is_paused:
            with self.paused():
                return self._save(folder, filename, optimizer, meta, latest)
        if self._shards and self._rank != 0:
            return None
        progress, ranks = self._progress(), self._recovery.rank_states()  # Hooks may add to the meta here.
        client = FileClient.infer_client(self._files.storage, folder)
        save_checkpoint(
            self.model,
            client.join_path(folder, filename),
            self.optimizer if optimizer else None,
            {**(self.meta or {}), **(meta or {}), "epoch": self._epoch + 1, "iter": progress.iter},
            self._files.storage,
            extra={_training_state.KEY: _training_state.pack(progress, ranks)},
        )
        if latest and client.allow_symlink:
            mark_latest(folder, filename)

    def _check_workflow(self, data_loaders: Sequence[Any], workflow: Workflow) -> None:
        if not isinstance(data_loaders, list | tuple):
            raise TypeError(f"data_loaders must be a list, got {type(data_loaders).__name__}")
        if len(data_loaders) != len(workflow):
            raise ValueError(f"the workflow has {len(workflow)} phases but {len(data_loaders)} data loaders")
        for phase in workflow:
            match phase:
                case (str(mode), int()) if callable(getattr(self, mode, None)):
                    pass
                case _:
                    raise ValueError(f"a phase is a method and a length, such as ('train', 1); got {phase!r}")
        if all(mode == "val" or length < 1 for mode, length in workflow):
            raise ValueError(f"the workflow {workflow} never trains, so it would never end")

    def _start(self, workflow: Workflow, length: str) -> None:
        self.logger.info(
            f"Training for {length} in phases {workflow}, as {get_host_info()} in {self.work_dir}"
        )
        self.logger.info(f"Hooks:\n{self.get_hook_info()}")
        self.call_hook("before_run")  # A hook may call `resume` here.

    def _follow(
        self, loaders: Sequence[Any], workflow: Workflow, finished: Callable[[], bool], kwargs: dict[str, Any]
    ) -> None:
        """Repeat the workflow until it ends with the training finished."""
        phases = zip(workflow, loaders, strict=True)
        steps = [(mode, loader, i, length) for (mode, length), loader in phases for i in range(length)]
        with self._recovery.termination.watching(self.grace_seconds):
            while not finished() or self._steps % len(steps):
                mode, loader, index, length = steps[self._steps % len(steps)]
                if mode != "train" or not finished():
                    self._inner_iter = index
                    getattr(self, mode)(loader, **kwargs)
                self._steps += 1
                if index == length - 1:
                    self._end_phase()

    def _end_phase(self) -> None:
        """Called after the last step of each of the workflow's phases."""

    def _call_model(self, batch: Any, train_mode: bool, *args: Any, **kwargs: Any) -> None:
        if self.batch_processor is not None:
            outputs = self.batch_processor(self.model, batch, train_mode=train_mode, **kwargs)
        else:
            outputs = (self.model.train_step if train_mode else self.model.val_step)(batch, *args, **kwargs)
        if not isinstance(outputs, dict):
            raise TypeError(f"the model's step must return a dict, got {type(outputs).__name__}")
        if "log_vars" in outputs:
            self.log_buffer.update(outputs["log_vars"], outputs["num_samples"])
        self.outputs = outputs

    def _iterate(self, batch: Any, step: Callable[[Any], None]) -> None:
        """One iteration of the present mode, between its hooks."""
        self.data_batch = batch
        mode = self.mode
        self.call_hook(f"before_{mode}_iter")
        self._recovery.batch_used()
        step(batch)
        self.call_hook(f"after_{mode}_iter")
        del self.data_batch
        self._iter += mode == "train"

    def _of_each_group(self, read: Callable[[dict[str, Any]], Any]) -> Any:
        if self.optimizer is None:
            raise RuntimeError("this runner has no optimizer")
        values = {name: list(map(read, each.param_groups)) for name, each in _by_name(self.optimizer).items()}
        return values if isinstance(self.optimizer, dict) else values[""]


def _by_name(optimizer: Any) -> dict[str, Any]:
    return optimizer if isinstance(optimizer, dict) else {} if optimizer is None else {"": optimizer}


def _check_type(name: str, value: object, expected: type) -> None:
    if not (value is None or isinstance(value, expected)):
        raise TypeError(f"{name} must be of type {expected.__name__}, got {type(value).__name__}")


def _check_steps(model: nn.Module, batch_processor: object) -> None:
    inner = unwrap(model)
    if batch_processor is None:
        if not hasattr(model, "train_step"):
            raise TypeError(f"{type(model).__name__} has no train_step, and there is no batch_processor")
    elif not callable(batch_processor):
        raise TypeError(f"batch_processor must be callable, got {type(batch_processor).__name__}")
    elif hasattr(inner, "train_step") or hasattr(inner, "val_step"):
        raise RuntimeError(f"{type(inner).__name__} has its own steps, so it takes no batch_processor")
