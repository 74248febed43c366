"""Walk the nested dicts, lists and tuples that batches are made of."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor

__all__ = ["map_leaves", "map_tensors"]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Rebuild `value` with `function` applied to everything in it but dicts, lists and tuples."""
    if isinstance(value, dict):
        mapped = copy.copy(value)  # subclasses such as defaultdict cannot be built from their items
        for key, item in value.items():
            mapped[key] = map_leaves(function, item)
        return mapped
    if isinstance(value, list):
        return [map_leaves(function, item) for item in value]
    if isinstance(value, tuple):
        rebuild = getattr(type(value), "_make", type(value))  # named tuples have _make
        return rebuild([map_leaves(function, item) for item in value])
    return function(value)


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Rebuild `value` with `function` applied to its tensors."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, value)
