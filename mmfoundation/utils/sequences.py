"""Splitting and joining lists, and lengths to pad them to."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

__all__ = ["concat_list", "find_multiple", "slice_list"]

_Item = TypeVar("_Item")


def slice_list(in_list: Sequence[Any], lens: int | Sequence[int]) -> list[Any]:
    """Cut `in_list` into consecutive pieces of the lengths `lens`, or all of the one length `lens`."""
    if isinstance(lens, int):
        if lens < 1 or len(in_list) % lens:
            raise ValueError(f"{len(in_list)} items cannot be cut into pieces of {lens}")
        lens = [lens] * (len(in_list) // lens)
    if sum(lens) != len(in_list) or any(length < 0 for length in lens):
        raise ValueError(f"{len(in_list)} items cannot be cut into pieces of lengths {lens}")
    return [in_list[start:stop] for start, stop in pairwise(accumulate(lens, initial=0))]


def concat_list(in_list: Iterable[Iterable[_Item]]) -> list[_Item]:
    """Join the pieces into one list."""
    return [item for piece in in_list for item in piece]


def find_multiple(n: int, k: int) -> int:
    """The least multiple of `k` that is at least `n`."""
    if k < 1:
        raise ValueError(f"k must be positive, got {k}")
    return n + -n % k
