"""Checks on the arguments that several transforms share."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from mmfoundation.utils import is_seq_of

__all__ = ["as_pair", "check_probability", "is_pair"]


def is_pair(value: object) -> bool:
    return isinstance(value, Sequence) and len(value) == 2 and is_seq_of(value, Real)


def as_pair(name: str, value: Any) -> tuple[Any, Any]:
    """One number for both, or two. JSON and YAML configs give the two as a list."""
    if isinstance(value, Real):
        return value, value
    if not is_pair(value):
        raise TypeError(f"{name} must be a number or a pair of numbers, got {value!r}")
    return value[0], value[1]


def check_probability(value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"prob must be a number from 0 to 1, got {value!r}")
