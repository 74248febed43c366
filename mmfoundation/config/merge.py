"""Laying one config over another."""

import re
from collections.abc import Mapping
from typing import Any

from mmfoundation.config.config_dict import ConfigDict, map_items

__all__ = ["find_key", "merge", "nest"]

_DELETE = "_delete_"
_SUBSCRIPT = re.compile(r"""\[ *(['"]?)([^][.]*?)\1 *\]""")


def merge(base: Any, changes: Any, index_lists: bool = False, path: str = "") -> Any:
    """Return `base` with `changes` laid over it. Neither is modified.

    Dicts merge key by key, unless the new one holds `_delete_=True`. Anything else replaces the old value.

    Args:
        base: The old value; None if there was none.
        changes: The new value.
        index_lists: Let a key such as "0" address an item of a list or a tuple.
        path: The dotted key of `base`, for messages.
    """
    if not isinstance(changes, dict):
        return map_items(lambda item: merge(None, item), changes)
    if base is None or changes.get(_DELETE):
        base = {}
    merged: Any
    if isinstance(base, dict):
        merged = ConfigDict()
        dict.update(merged, base)  # Untouched values stay the same objects.
    elif index_lists and isinstance(base, list | tuple):
        merged = list(base)
    else:
        raise TypeError(
            f"{path} is a {type(base).__name__}, so a dict cannot be merged into it; "
            f"add {_DELETE}=True to the dict to replace it"
        )
    for name, value in changes.items():
        if name == _DELETE:
            continue
        where = f"{path}.{name}" if path else str(name)
        key = find_key(merged, name) if index_lists else name
        if isinstance(merged, list) and key not in range(len(merged)):
            raise KeyError(f"cannot set {where}: {path} is a list of {len(merged)}, indexed from 0")
        old = merged[key] if isinstance(merged, list) else merged.get(key)
        merged[key] = merge(old, value, index_lists, where)
    return tuple(merged) if isinstance(base, tuple) else merged


def find_key(container: Any, name: Any) -> Any:
    """What a part of a dotted key means in `container`: digits may be an index or an int key."""
    if not (isinstance(name, str) and name.isdecimal()):
        return name
    is_text = isinstance(container, dict) and (name in container or int(name) not in container)
    return name if is_text else int(name)


def nest(options: Mapping[str, Any]) -> ConfigDict:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`. `a[0]` is another way to write `a.0`."""
    tree = ConfigDict()
    for dotted, value in ConfigDict(dict(options)).items():
        names = _SUBSCRIPT.sub(r".\2", dotted).split(".") if isinstance(dotted, str) else [""]
        if "" in names:
            raise ValueError(f"an option's key is names joined by dots, got {dotted!r}")
        *parents, leaf = names
        node = tree
        for name in parents:
            node = node.setdefault(name, ConfigDict())
            if not isinstance(node, dict):
                raise TypeError(f"cannot set {dotted}: another option sets {name} to {node!r}")
        node.update({leaf: value})
    return tree
