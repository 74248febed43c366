"""What a hook may ask of the runner that calls it."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from mmfoundation.runner._own_files import OwnFiles
from mmfoundation.runner.log_buffer import LogBuffer
from mmfoundation.utils import StrPath

__all__ = ["RunnerLike"]


class RunnerLike(Protocol):
    """The part of `BaseRunner` that hooks use. That class documents each member."""

    model: Any
    optimizer: Any
    logger: logging.Logger
    log_buffer: LogBuffer
    meta: dict[str, Any] | None
    work_dir: str | None
    timestamp: str
    mode: str | None
    data_loader: Any
    data_batch: Any
    outputs: dict[str, Any]
    _files: OwnFiles

    @property
    def hooks(self) -> Sequence[Any]: ...
    @property
    def rank(self) -> int: ...
    @property
    def world_size(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def iter(self) -> int: ...
    @property
    def inner_iter(self) -> int: ...
    @property
    def max_epochs(self) -> Any: ...
    @property
    def max_iters(self) -> Any: ...

    def current_lr(self) -> Any: ...
    def current_momentum(self) -> Any: ...
    def resume(self, checkpoint: StrPath) -> None: ...
    def save_checkpoint(self, out_dir: StrPath, *args: Any, **kwargs: Any) -> None: ...
    def paused(self, *, all_ranks: bool = ..., interruptible: bool = ...) -> AbstractContextManager[None]: ...
