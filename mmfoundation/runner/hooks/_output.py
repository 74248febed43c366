"""Where a hook's checkpoints go."""

import os
from typing import Any

from mmfoundation.fileio import FileClient
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath

__all__ = ["messages_of", "resolve_out_dir"]


def resolve_out_dir(
    runner: RunnerLike, out_dir: StrPath | None, file_client_args: dict[str, Any] | None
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


def messages_of(runner: RunnerLike) -> dict[str, Any]:
    """What hooks tell each other, and later runs, through the checkpoints' meta."""
    if runner.meta is None:
        runner.meta = {}
    return runner.meta.setdefault("hook_msgs", {})
