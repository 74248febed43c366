"""Where a hook's checkpoints go."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mmfoundation.fileio import FileClient
from mmfoundation.utils import StrPath

if TYPE_CHECKING:
    from mmfoundation.runner.base_runner import BaseRunner

__all__ = ["messages_of", "resolve_out_dir", "saving_through"]


def resolve_out_dir(
    runner: BaseRunner, out_dir: StrPath | None, file_client_args: dict[str, Any] | None
) -> tuple[FileClient, str]:
    """The storage, and the folder on it: `work_dir`, or one of the same name inside `out_dir`."""
    folder = os.fspath(out_dir) if out_dir else runner.work_dir
    if folder is None:
        raise ValueError(
            "there is nowhere to save checkpoints: give the runner a work_dir, or the hook an out_dir"
        )
    client = FileClient.infer_client(file_client_args, folder)
    if runner.work_dir and folder != runner.work_dir:
        folder = client.join_path(folder, os.path.basename(runner.work_dir))
    return client, folder


@contextmanager
def saving_through(runner: BaseRunner, file_client_args: dict[str, Any] | None) -> Iterator[None]:
    """The storage cannot be an argument of `save_checkpoint`, which forks override with mmcv's signature."""
    runner._file_client_args = file_client_args
    try:
        yield
    finally:
        runner._file_client_args = None


def messages_of(runner: BaseRunner) -> dict[str, Any]:
    """What hooks tell each other, and later runs, through the checkpoints' meta."""
    if runner.meta is None:
        runner.meta = {}
    return runner.meta.setdefault("hook_msgs", {})
