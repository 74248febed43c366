"""Which mixtures of CPU and GPU tensors torch refuses, and where it puts the result of the others."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

#: These read no more than the shape or the numbers of their other tensors, or copy between devices.
_FOLLOW_FIRST = {
    *("expand_as", "view_as", "reshape_as", "resize_as_", "is_same_size", "is_set_to"),
    *("copy_", "_foreach_copy_", "fill_", "new", "new_tensor", "_has_compatible_shallow_copy_type"),
    *("interpolate", "pad", "adaptive_avg_pool2d", "split", "tensor_split", "__deepcopy__"),
}
#: A tensor of no dimensions on the CPU counts as a number in most functions, but not in these.
_NO_NUMBERS = {"stack", "hstack", "vstack", "dstack", "column_stack", "equal"}
_IN_PLACE = {
    f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or")
}


class Verdict(NamedTuple):
    """Whether a call's result lies on the GPU, and why torch would refuse the call, if it would."""

    on_gpu: bool
    fault: str | None = None


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def judge(name: str, args: tuple, kwargs: dict[str, Any], on_gpu: Callable[[Tensor], bool]) -> Verdict:
    """The verdict on a call of the torch function or tensor method `name` that names no device."""
    tensors = list(tensors_in((args, kwargs)))
    if not any(map(on_gpu, tensors)):
        return Verdict(False)
    first = on_gpu(tensors[0])
    if name in ("numpy", "__array__"):
        return Verdict(False, None if kwargs.get("force") else "numpy cannot read a GPU tensor")
    if name in ("__getitem__", "__setitem__"):
        return Verdict(first, _indexing_fault(on_gpu, *args))
    if name in ("tensor", "as_tensor", "asarray"):  # The numbers of a list are read one by one.
        return Verdict(first and isinstance(args[0] if args else kwargs.get("data"), Tensor))
    if name == "linspace" or _most_tensors_of(name) == 0:
        return Verdict(False)
    if name in _FOLLOW_FIRST or _most_tensors_of(name) == 1:
        return Verdict(first)
    if name in ("index_put", "index_put_") and len(args) > 2:
        return Verdict(first, _indexing_fault(on_gpu, *args[:3]))
    is_written = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
    strays = [each for each in tensors if not on_gpu(each) and (each.dim() or name in _NO_NUMBERS)]
    return Verdict(True, f"{name} mixes devices" if strays or (is_written and not first) else None)


def _indexing_fault(
    on_gpu: Callable[[Tensor], bool], tensor: Tensor, index: Any, value: Any = None
) -> str | None:
    parts = index if isinstance(index, tuple) else (index,)
    # Numbers and slices give a view, and assigning to a view is a copy, which may cross devices.
    gathering = [part for part in parts if isinstance(part, list) or _is_an_array(part)]
    if not on_gpu(tensor) and any(on_gpu(part) for part in tensors_in(gathering) if part.dim()):
        return "a CPU tensor is indexed by a GPU tensor"
    if gathering and isinstance(value, Tensor) and value.numel() != 1 and on_gpu(value) != on_gpu(tensor):
        return "an indexed assignment mixes devices"
    return None


def _is_an_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


@functools.cache
def _most_tensors_of(name: str) -> int | None:
    """How many tensors the operator of that name takes, if there is one. Any others stand for numbers."""
    if name.startswith("__") or not (schemas := torch._C._jit_get_schemas_for_operator(f"aten::{name}")):
        return None
    kinds = [[str(each.type) for each in schema.arguments if not each.is_out] for schema in schemas]
    return max(sum(2 if "List" in kind else 1 for kind in each if "Tensor" in kind) for each in kinds)
