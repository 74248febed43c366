"""The frame cache that mmcv exports. Our `VideoReader` does without it."""

from collections.abc import Hashable
from typing import Any

__all__ = ["Cache"]


class Cache:
    """Holds the first value put under each of the latest `capacity` keys."""

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, got {capacity}")
        self._limit = int(capacity)
        self._items: dict[Hashable, Any] = {}

    @property
    def capacity(self) -> int:
        return self._limit

    @property
    def size(self) -> int:
        return len(self._items)

    def put(self, key: Hashable, val: Any) -> None:
        self._items.setdefault(key, val)
        if self.size > self.capacity:
            del self._items[next(iter(self._items))]

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self._items.get(key, default)
