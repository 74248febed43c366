"""Renaming arguments without breaking their callers."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

__all__ = ["deprecated_api_warning"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def deprecated_api_warning(
    name_dict: Mapping[str, str], cls_name: str | None = None
) -> Callable[[_Function], _Function]:
    """Make a function accept old keyword names, with a DeprecationWarning.

    Args:
        name_dict: The new name for each old one.
        cls_name: The class to name in messages, for a method.
    """

    def decorate(function: _Function) -> _Function:
        title = f"{cls_name}.{function.__name__}" if cls_name else function.__name__

        @functools.wraps(function)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            for old, new in name_dict.items():
                if old not in kwargs:
                    continue
                if new in kwargs:
                    raise TypeError(f"{title} got both {new!r} and its old name {old!r}; pass only {new!r}")
                warnings.warn(f"{title}: {old!r} is deprecated, use {new!r}", DeprecationWarning, 2)
                kwargs[new] = kwargs.pop(old)
            return function(*args, **kwargs)

        return cast(_Function, renaming)

    return decorate
