"""Look into nested mappings, lists and tuples, without torch."""

from collections.abc import Iterator, Mapping
from typing import Any

__all__ = ["nested_compare", "nested_flatten"]


def nested_flatten(value: Any) -> Iterator[Any]:
    """Yield the leaves, depth first. Mappings go by sorted key, so that equal structures line up."""
    if isinstance(value, Mapping):
        try:
            keys = sorted(value)
        except TypeError:
            keys = sorted(value, key=repr)
        value = [value[key] for key in keys]
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested_flatten(item)
    else:
        yield value


def nested_compare(first: Any, second: Any) -> bool:
    """Whether two values have the same containers, lengths and keys. Their leaves may differ in any way."""
    if not any(isinstance(value, Mapping | list | tuple) for value in (first, second)):
        return True
    if type(first) is not type(second) or len(first) != len(second):
        return False
    if isinstance(first, Mapping):
        return all(key in second and nested_compare(first[key], second[key]) for key in first)
    return all(map(nested_compare, first, second))
