"""Checkpoints as safetensors: the weights are its tensors, and the rest is JSON in its header."""

import json
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import IO, Any

import safetensors
import torch
from torch import Tensor
from tqdm import tqdm

from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.checkpoint.records import Record, Source, UnsupportedLayoutError, buffer_of
from mmfoundation.checkpoint.state_dict import with_metadata
from mmfoundation.utils import StrPath, find_multiple

__all__ = ["is_safetensors", "open_safetensors", "read_safetensors", "write_safetensors"]

_HEADER_KEY = "mmfoundation"
_LENGTH_BYTES = 8
_DTYPES = {
    **{f"F{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "BOOL": torch.bool,
    "BF16": torch.bfloat16,
    "C64": torch.complex64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E5M2FNUZ": torch.float8_e5m2fnuz,
    "F8_E8M0": torch.float8_e8m0fnu,
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def is_safetensors(file: IO[bytes]) -> bool:
    """Whether the file starts as this format does: an 8-byte length, then a JSON object."""
    file.seek(0)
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
    return _as_checkpoint(weights, header)


def open_safetensors(source: Source, make: Callable[..., Tensor]) -> dict[str, Any]:
    """Like `read_safetensors`, with `make(rebuild, record, *arguments)` for a call to torch's `rebuild`."""
    safetensors.safe_open(source.file.name, "np")  # checks the header, against the file's size too
    source.file.seek(0)
    start = _LENGTH_BYTES + int.from_bytes(source.file.read(_LENGTH_BYTES), "little")
    entries = json.loads(source.file.read(start - _LENGTH_BYTES))
    header = (entries.pop("__metadata__", None) or {}).get(_HEADER_KEY)
    weights = {}
    for key, entry in entries.items():
        if (dtype := _DTYPES.get(entry["dtype"])) is None:
            raise UnsupportedLayoutError(f"{key} is of dtype {entry['dtype']}")
        first, end = entry["data_offsets"]
        record = Record(source, start + first, end - first, dtype)
        view: tuple[Any, ...] = (
            0,
            tuple(entry["shape"]),
            torch.empty(entry["shape"], device="meta").stride(),
            False,
            OrderedDict(),
        )
        if dtype in torch.storage._dtype_to_storage_type_map():
            weights[key] = make(torch._utils._rebuild_tensor_v2, record, *view)
        else:  # torch saves its newer dtypes as bytes
            record.dtype = torch.uint8
            weights[key] = make(torch._utils._rebuild_tensor_v3, record, *view, dtype)
    return _as_checkpoint(weights, header)


def write_safetensors(checkpoint: Mapping[str, Any], path: StrPath) -> None:
    """Write a checkpoint's `state_dict` and, if it has one, its `meta`."""
    if "optimizer" in checkpoint:
        raise ValueError("a safetensors file cannot hold an optimizer; save to a .pth file")
    state, notes = checkpoint["state_dict"], {"format": "pt"}
    if "meta" in checkpoint:
        stored = {"meta": checkpoint["meta"], "modules": getattr(state, "_metadata", {})}
        notes[_HEADER_KEY] = json.dumps(stored, default=_as_json)
    for key, value in state.items():
        _check_entry(key, value)

    # The library's writer wants all tensors in memory at once, and none of them tied or strided.
    keys = sorted(state, key=lambda key: -state[key].itemsize)  # which keeps every tensor aligned
    offsets = dict(
        zip(keys, pairwise(accumulate((state[key].nbytes for key in keys), initial=0)), strict=True)
    )
    entries = {
        key: {"dtype": _DTYPE_NAMES[value.dtype], "shape": value.shape, "data_offsets": offsets[key]}
        for key, value in state.items()
    }
    header = json.dumps({"__metadata__": notes, **entries}).encode()
    header = header.ljust(find_multiple(len(header), _LENGTH_BYTES))
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        for key in tqdm(keys, unit="tensor", delay=5):
            _write_tensor(state[key], file)


def _check_entry(key: Any, value: Any) -> None:
    if not isinstance(key, str) or key == "__metadata__":
        raise TypeError(f"safetensors cannot hold a tensor named {key!r}")
    if not isinstance(value, Tensor):
        raise TypeError(f"safetensors holds only tensors, but {key} is a {type(value).__name__}")
    if value.dtype not in _DTYPE_NAMES or value.layout != torch.strided:
        raise TypeError(f"safetensors cannot hold {key}, a {value.layout} tensor of {value.dtype}")


def _write_tensor(tensor: Tensor, file: IO[bytes]) -> None:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    start = tensor.storage_offset() * tensor.itemsize
    file.write(buffer_of(tensor.untyped_storage())[start : start + tensor.nbytes])


def _as_checkpoint(weights: dict[str, Tensor], header: str | None) -> dict[str, Any]:
    if header is None:
        return weights
    stored = json.loads(header)
    return {"meta": stored["meta"], "state_dict": with_metadata(weights, stored.get("modules", {}))}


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
