"""Checks and conversions for arguments."""

from collections.abc import Iterable, Sequence
from typing import Any

__all__ = ["is_list_of", "is_method_overridden", "is_seq_of", "is_str", "is_tuple_of", "to_2tuple"]

_Types = type | tuple[type, ...]


def is_str(x: object) -> bool:
    """Whether `x` is a string."""
    return isinstance(x, str)


def is_seq_of(seq: Any, expected_type: _Types, seq_type: type | None = None) -> bool:
    """Whether `seq` is a `seq_type` (any sequence by default) holding only `expected_type`."""
    container: Any = seq_type or Sequence
    return isinstance(seq, container) and all(isinstance(item, expected_type) for item in seq)


def is_list_of(seq: object, expected_type: _Types) -> bool:
    """Whether `seq` is a list holding only `expected_type`."""
    return is_seq_of(seq, expected_type, list)


def is_tuple_of(seq: object, expected_type: _Types) -> bool:
    """Whether `seq` is a tuple holding only `expected_type`."""
    return is_seq_of(seq, expected_type, tuple)


def is_method_overridden(method: str, base_class: type, derived_class: object) -> bool:
    """Whether `derived_class`, a class or an instance, has another `method` than `base_class` has."""
    if not isinstance(base_class, type):
        raise TypeError(f"base_class must be a class, got an instance of {type(base_class).__name__}")
    derived = derived_class if isinstance(derived_class, type) else type(derived_class)
    ours, theirs = getattr(derived, method), getattr(base_class, method)
    # An inherited classmethod is bound to each class anew.
    return getattr(ours, "__func__", ours) != getattr(theirs, "__func__", theirs)


def to_2tuple(x: Any) -> Any:
    """Turn a scalar into `(x, x)`. An iterable is returned as it is."""
    return x if isinstance(x, Iterable) else (x, x)
