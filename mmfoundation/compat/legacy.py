"""mmcv's functions that ours replace with another signature, or do without."""

from collections import OrderedDict
from typing import Any

import torch
from torch.utils.data import DataLoader

from mmfoundation import utils
from mmfoundation.checkpoint import read_state_dict
from mmfoundation.checkpoint.pth_format import MapLocation
from mmfoundation.compat import version
from mmfoundation.fileio.handlers import _to_json

__all__ = [
    "collect_env",
    "get_dataloader",
    "get_onnxruntime_op_path",
    "load_checkpoint_with_prefix",
    "obj_from_dict",
    "set_default",
    "torch_meshgrid",
]


def load_checkpoint_with_prefix(prefix: str, filename: str, map_location: MapLocation = None) -> OrderedDict:
    """`read_state_dict`, with the prefix first."""
    return read_state_dict(filename, prefix, map_location)


def get_onnxruntime_op_path() -> str:
    """Empty, which is how mmcv says that it was built without ops for ONNX Runtime."""
    return ""


def collect_env() -> dict[str, Any]:
    """Ours, with the three entries about mmcv itself."""
    from mmfoundation.ops import get_compiler_version, get_compiling_cuda_version
    from mmfoundation.ops._native import MissingKernelsError

    try:
        compiler = get_compiler_version()
    except MissingKernelsError:
        compiler = "n/a"
    return utils.collect_env() | {
        "MMCV": version.__version__,
        "MMCV Compiler": compiler,
        "MMCV CUDA Compiler": get_compiling_cuda_version(),
    }


def get_dataloader() -> tuple[type, type]:
    """DataLoader, and what stands for Parrots' PoolDataLoader."""
    return DataLoader, DataLoader


def obj_from_dict(
    info: dict[str, Any], parent: Any = None, default_args: dict[str, Any] | None = None
) -> Any:
    """Call `info["type"]`, a class or the name of one in `parent`, with the other entries."""
    arguments = {**(default_args or {}), **info}
    kind = arguments.pop("type")
    if isinstance(kind, str) and parent is None:
        raise ValueError(f"there is no parent to look {kind!r} up in")
    return (getattr(parent, kind) if isinstance(kind, str) else kind)(**arguments)


def set_default(obj: Any) -> Any:
    """The `default` of `json.dump` by which arrays, sets and ranges are written."""
    return _to_json(obj)


def torch_meshgrid(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.meshgrid(*tensors, indexing="ij")
