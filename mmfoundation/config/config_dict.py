"""The dict that configs are made of."""

from collections.abc import Callable
from typing import Any, NoReturn

import addict

__all__ = ["ConfigDict", "map_items"]


class ConfigDict(addict.Dict):
    """A dict whose keys are also attributes. Dicts nested in its arguments become ConfigDicts too."""

    def __missing__(self, key: Any) -> NoReturn:
        raise KeyError(key)  # addict would invent an empty child, which hides typos.

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self[name]

    @classmethod
    def _hook(cls, item: Any) -> Any:
        return cls(item) if isinstance(item, dict) else map_items(cls._hook, item)

    def to_dict(self) -> dict[Any, Any]:
        """A copy made of plain dicts at every depth."""

        def plain(value: Any) -> Any:
            return map_items(plain, value)

        return plain(self)


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the items of a dict, list or tuple. Anything else is returned as it is."""
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        rebuild = getattr(value, "_make", type(value))  # A named tuple takes no iterable.
        return rebuild([function(item) for item in value])
    return value
