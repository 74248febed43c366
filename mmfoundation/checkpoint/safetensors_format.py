"""Checkpoints as safetensors: the weights are its tensors, and the rest is JSON in its header."""

import json
import os
from typing import IO, Any

import safetensors.torch
import torch
from torch import Tensor

from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.checkpoint.state_dict import with_metadata
from mmfoundation.utils import StrPath

__all__ = ["is_safetensors", "read_safetensors", "write_safetensors"]

_HEADER_KEY = "mmfoundation"


def is_safetensors(file: IO[bytes]) -> bool:
    """Whether the file starts as this format does: an 8-byte length, then a JSON object."""
    start = file.read(9)
    file.seek(0)
    return start[4:] == b"\0\0\0\0{"


def read_safetensors(path: StrPath, map_location: MapLocation) -> dict[str, Any]:
    """`meta` and `state_dict` if `write_safetensors` made the file, and otherwise just the weights."""
    device = _device(map_location)
    with safetensors.safe_open(os.fspath(path), "pt") as file:
        # The copy frees the weights from the file, which safetensors maps into memory.
        weights = {key: file.get_tensor(key).to(device, copy=True) for key in file.keys()}  # noqa: SIM118
        header = (file.metadata() or {}).get(_HEADER_KEY)
    if header is None:
        return weights
    stored = json.loads(header)
    return {"meta": stored["meta"], "state_dict": with_metadata(weights, stored.get("modules", {}))}


def write_safetensors(checkpoint: dict[str, Any], path: StrPath) -> None:
    """Write a checkpoint's `meta` and `state_dict`."""
    if "optimizer" in checkpoint:
        raise ValueError("a safetensors file cannot hold an optimizer; save to a .pth file")
    state = checkpoint["state_dict"]
    header = json.dumps({"meta": checkpoint["meta"], "modules": state._metadata}, default=_as_json)
    tensors, storages = {}, set()
    for key, value in state.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"safetensors holds only tensors, but {key} is a {type(value).__name__}")
        storage = value.untyped_storage().data_ptr()
        # The format cannot share memory, so tied weights are stored once under each name.
        tensors[key] = (value.clone() if storage in storages else value).contiguous()
        storages.add(storage)
    safetensors.torch.save_file(tensors, os.fspath(path), {"format": "pt", _HEADER_KEY: header})


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # tensors, and numpy's arrays and scalars
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"safetensors keeps meta as JSON, which cannot hold a {type(value).__name__}; use .pth")


def _device(map_location: MapLocation) -> str | torch.device:
    """Where `torch.load` would put a tensor that was saved from the CPU."""
    if isinstance(map_location, dict):
        return map_location.get("cpu", "cpu")
    if callable(map_location):
        storage = map_location(torch.UntypedStorage(0), "cpu")
        return "cpu" if storage is None else storage.device
    return map_location or "cpu"
