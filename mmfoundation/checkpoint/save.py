"""Save a model, and the optimizer that trains it."""

import os
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn
from torch.optim import Optimizer

from mmfoundation.checkpoint.files import write_file
from mmfoundation.checkpoint.state_dict import get_state_dict, unwrap, weights_to_cpu
from mmfoundation.fileio import FileClient
from mmfoundation.utils import StrPath
from mmfoundation.version import __version__

__all__ = ["save_checkpoint"]


def save_checkpoint(
    model: nn.Module,
    filename: StrPath,
    optimizer: Optimizer | Mapping[str, Optimizer] | None = None,
    meta: Mapping[str, Any] | None = None,
    file_client_args: dict[str, Any] | None = None,
    *,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Save `meta`, `state_dict` and, if given, `optimizer`. A file is replaced whole or not at all.

    Args:
        model: The model. Wrappers and torch.compile leave no trace in the weights' names.
        filename: A path, or a URI that `FileClient` can write. The suffix .safetensors chooses that format,
            which holds no optimizer and keeps `meta` as JSON.
        optimizer: An optimizer, or several by name.
        meta: Anything else worth keeping. The time, versions and the model's `CLASSES` are added to it.
        file_client_args: Arguments for `FileClient`, if the URI alone does not choose the storage.
        extra: Further entries to stand beside `meta` and `state_dict`. Like the optimizer, only in a .pth.
    """
    if not isinstance(meta, Mapping | None):
        raise TypeError(f"meta must be a dict or None, got {type(meta).__name__}")
    meta = {**(meta or {}), "mmfoundation_version": __version__, "time": time.asctime()}
    meta.setdefault("mmcv_version", "1.7.0")  # the layout is that release's, and tools written for it ask
    if (classes := getattr(unwrap(model), "CLASSES", None)) is not None:
        meta["CLASSES"] = classes

    checkpoint = {**(extra or {}), "meta": meta, "state_dict": weights_to_cpu(get_state_dict(model))}
    if isinstance(optimizer, Mapping):
        checkpoint["optimizer"] = {name: each.state_dict() for name, each in optimizer.items()}
    elif optimizer is not None:
        checkpoint["optimizer"] = optimizer.state_dict()

    name = os.fspath(filename)
    if file_client_args is None and "://" not in name:
        write_file(checkpoint, name)
        return
    client = FileClient.infer_client(file_client_args, name)
    with TemporaryDirectory() as folder:
        local = Path(folder, PurePosixPath(name).name)
        write_file(checkpoint, local)
        client.put(local.read_bytes(), name)
