"""Split a call into its tensors and everything else, and put it back together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from mmfoundation.parallel.data_container import DataContainer

__all__ = ["DUMMY", "CallStructure", "is_dummy", "pack_args_kwargs", "unpack_args_kwargs"]

#: Stands for an absent tensor where only tensors can be passed.
DUMMY = torch.empty(0)

pytree.register_pytree_node(
    DataContainer,
    lambda field: ([field.data], (field.stack, field.padding_value, field.cpu_only, field.pad_dims)),
    lambda children, options: DataContainer(*children, *options),
    serialized_type_name="mmfoundation.parallel.DataContainer",
)


@dataclass(frozen=True)
class CallStructure:
    """A call without its tensors. Their places are kept apart from the values, so none can pass for one."""

    tree: pytree.TreeSpec
    values: dict[int, Any]  # by position among the leaves
    tensor_indices: dict[int, int]  # from that position to one in the flat list


def is_dummy(tensor: Tensor) -> bool:
    """Whether this is `DUMMY`, a copy of it, or any other tensor without elements."""
    return isinstance(tensor, Tensor) and tensor.numel() == 0


def pack_args_kwargs(*args: Any, **kwargs: Any) -> tuple[list[Tensor], CallStructure]:
    """The tensors of a call, each once however often it occurs, and the rest, for `unpack_args_kwargs`.

    It looks into DataContainers and whatever torch's pytrees know: dicts, lists, tuples and registered
    classes. Any other object, including a subclass of those, stays whole in the structure.
    """
    leaves, tree = pytree.tree_flatten((args, kwargs), is_leaf=lambda value: isinstance(value, torch.Size))
    structure = CallStructure(tree, {}, {})
    indices: dict[Tensor, int] = {}  # tensors hash by identity
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            structure.tensor_indices[position] = indices.setdefault(leaf, len(indices))
        else:
            structure.values[position] = leaf
    return list(indices), structure


def unpack_args_kwargs(
    flat: Sequence[Tensor], structure: CallStructure
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The `args` and `kwargs` that were packed, with the tensors in `flat` for theirs."""
    if len(flat) != (expected := len(set(structure.tensor_indices.values()))):
        raise ValueError(f"the call has {expected} tensors, got {len(flat)}")
    leaves = structure.values | {position: flat[i] for position, i in structure.tensor_indices.items()}
    return pytree.tree_unflatten([leaves[position] for position in range(len(leaves))], structure.tree)
