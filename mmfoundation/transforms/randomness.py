"""Making random transforms do the same to several samples, such as the frames of a clip."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, TypeVar, cast

__all__ = ["avoid_cache_randomness", "cache_random_params", "cache_randomness", "one_sample"]

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)


@dataclass
class _Draws:
    """What one transform's random methods have returned, and which of them the present sample has used."""

    values: dict[Callable, Any] = field(default_factory=dict)
    used: set[Callable] | None = None


# By the transform's id. Nothing is kept on the transforms, so other threads may go on using them.
_draws: ContextVar[Mapping[int, _Draws]] = ContextVar("draws", default=MappingProxyType({}))


def cache_randomness(func: _Method) -> _Method:
    """Mark a method that draws a transform's random parameters, for `cache_random_params`."""
    if not inspect.isfunction(func) or list(inspect.signature(func).parameters)[:1] != ["self"]:
        raise TypeError(f"cache_randomness is for methods that take self, got {func!r}")

    @functools.wraps(func)
    def draw(self: object, *args: Any, **kwargs: Any) -> Any:
        draws = _draws.get().get(id(self))
        if draws is None:
            return func(self, *args, **kwargs)
        if draws.used is not None:
            if func in draws.used:
                raise RuntimeError(
                    f"{func.__qualname__} ran twice for one sample, and would give one value both times; "
                    "have it return all the values at once"
                )
            draws.used.add(func)
        if func not in draws.values:
            draws.values[func] = func(self, *args, **kwargs)
        return draws.values[func]

    vars(draw)["_is_draw"] = True
    return cast(_Method, draw)


def avoid_cache_randomness(cls: _Class) -> _Class:
    """Mark a transform whose randomness cannot be repeated. Its subclasses are not marked."""
    if cached := [name for name, member in inspect.getmembers(cls) if hasattr(member, "_is_draw")]:
        raise RuntimeError(f"{cls.__name__} cannot both avoid caching and cache {', '.join(cached)}")
    cast(Any, cls)._avoids_caching = True
    return cls


@contextmanager
def cache_random_params(transforms: object) -> Iterator[None]:
    """Within the block, each `cache_randomness` method draws once and then repeats itself.

    Args:
        transforms: A transform or an iterable of them. Those inside wrappers are included.

    Raises:
        RuntimeError: One of them is marked with `avoid_cache_randomness`.
    """
    members = list(_walk(transforms))
    for member in members:
        if vars(type(member)).get("_avoids_caching"):
            raise RuntimeError(f"{type(member).__name__} cannot repeat its random parameters")
    token = _draws.set({id(member): _Draws() for member in members} | {**_draws.get()})
    try:
        yield
    finally:
        _draws.reset(token)


@contextmanager
def one_sample(transform: object) -> Iterator[None]:
    """Mark the work on one sample, during which each cached method may run once."""
    draws = _draws.get().get(id(transform)) or _Draws()
    draws.used = set()
    try:
        yield
    finally:
        draws.used = None


def _walk(transform: object) -> Iterator[object]:
    yield transform
    if isinstance(transform, Iterable) and not isinstance(transform, str):
        for member in transform:
            yield from _walk(member)
