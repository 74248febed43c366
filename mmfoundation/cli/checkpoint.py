"""`mmfoundation checkpoint`."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from mmfoundation.checkpoint import NotYetLoadedTensor, incremental_save, lazy_load, read_checkpoint
from mmfoundation.checkpoint.pth_format import TRUST_VARIABLE, is_trusted
from mmfoundation.checkpoint.safetensors_format import write_safetensors
from mmfoundation.utils import atomic_path, nested_flatten

__all__ = ["run"]

_BRIEF = 80  # characters shown of a value

# Our runner's names for it, and those of mmengine, Lightning and torch's tutorials.
_TRAINING_STATE = {
    *("optimizer", "training_state", "param_schedulers", "message_hub", "optimizer_states", "lr_schedulers"),
    *("optimizer_state_dict", "lr_scheduler", "scheduler", "scaler"),
}


def run(action: str, file: str, key: str | None, output: str = "", depth: int = 0) -> int:
    try:
        with _open(file) as checkpoint:
            if key is not None:
                checkpoint = _entry(checkpoint, key)
            if action == "show":
                print(f"{file}: {_describe(checkpoint)}", *_outline(checkpoint, depth), sep="\n")
                return 0
            _write(_stripped(checkpoint) if action == "strip" else checkpoint, Path(output).expanduser())
    except pickle.UnpicklingError as error:
        cause = str(error).partition(". If you trust")[0]
        raise ValueError(f"{cause}. If you trust the file, set {TRUST_VARIABLE}=1") from error
    except (RuntimeError, TypeError) as error:
        raise ValueError(str(error)) from error
    print(f"wrote {output}, {_size(Path(output).expanduser().stat().st_size)}")
    return 0


def _open(file: str) -> AbstractContextManager[Any]:
    return nullcontext(read_checkpoint(file, "cpu", "silent")) if is_trusted() else lazy_load(file)


def _entry(checkpoint: Any, key: str) -> Any:
    keys = list(checkpoint) if isinstance(checkpoint, Mapping) else []
    if key not in keys:
        raise ValueError(f"there is no entry {key!r}; there are: {_brief(keys)}")
    return checkpoint[key]


def _stripped(checkpoint: Any) -> Any:
    dropped = [key for key in checkpoint if key in _TRAINING_STATE] if isinstance(checkpoint, dict) else []
    print(f"left out: {', '.join(dropped) or 'nothing, since it has no training state'}")
    for key in dropped:
        del checkpoint[key]
    return checkpoint


def _write(checkpoint: Any, path: Path) -> None:
    if path.suffix.lower() != ".safetensors":
        with incremental_save(path) as writer:
            for tensor in tqdm(_tensors(checkpoint), unit="tensor", delay=1):
                if isinstance(tensor, NotYetLoadedTensor):
                    writer.store_early(tensor)  # only to show progress; `save` finds it written
            writer.save(checkpoint)
        return
    if not isinstance(checkpoint, Mapping):
        raise ValueError(f"safetensors holds a dict of weights, not a {type(checkpoint).__name__}")
    if "state_dict" not in checkpoint and not any(
        isinstance(value, Mapping) for value in checkpoint.values()
    ):
        checkpoint = {"state_dict": checkpoint}
    if checkpoint.keys() - {"meta"} != {"state_dict"}:
        raise ValueError(
            f"safetensors holds only meta and state_dict, and this has {_brief(list(checkpoint))}; "
            "use `strip`, or choose the weights with --key"
        )
    with atomic_path(path) as temporary:
        write_safetensors(checkpoint, temporary)


def _outline(value: Any, depth: int, indent: str = "  ") -> Iterator[str]:
    if depth > 0 and isinstance(value, Mapping):
        for name, child in _grouped(value).items():
            yield f"{indent}{name}: {_describe(child)}"
            yield from _outline(child, depth - 1, indent + "  ")


def _grouped(entries: Mapping[Any, Any]) -> dict[Any, Any]:
    """Gather "backbone.conv.weight" and its like under "backbone.*"."""
    groups: dict[Any, Any] = defaultdict(dict)
    for name, value in entries.items():
        head, dot, rest = str(name).partition(".")
        if dot and isinstance(name, str):
            groups[f"{head}.*"][rest] = value
        else:
            groups[name] = value
    return groups


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
    if tensors := _tensors(value):
        count, size = sum(t.numel() for t in tensors), sum(t.numel() * t.itemsize for t in tensors)
        return f"{len(tensors):,} tensors, {count:,} values, {_size(size)}"
    return f"{len(value)} entries" if isinstance(value, Mapping) else _brief(value)


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in nested_flatten(value) if isinstance(leaf, Tensor)]


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _BRIEF else f"{text[:_BRIEF]}..."


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
