"""What stands where mmcv has something that we lack, so that only the code that uses it fails."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

__all__ = ["Placeholder", "any_name", "placeholder", "why_not_provided"]


class Placeholder:
    """Stands for a class or a function: it can be imported, subclassed and registered, but not called."""

    _why_not_provided: ClassVar[str]

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[misc]
        raise NotImplementedError(cls._why_not_provided)

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> NoReturn:
        """For one that stands for an autograd function, whose `apply` is taken at import."""
        raise NotImplementedError(cls._why_not_provided)


def why_not_provided(thing: object) -> str | None:
    """The error that calling `thing` would give if it is a placeholder or derives from one, else None."""
    return getattr(thing, "_why_not_provided", None) if isinstance(thing, type) else None


@functools.cache
def placeholder(module: str, name: str, cause: str) -> type[Placeholder]:
    """The placeholder for `name` in `module`, whose error ends with `cause`."""
    why = f"{name} is not provided: {cause}"
    return type(name, (Placeholder,), {"_why_not_provided": why, "__doc__": why, "__module__": module})


def any_name(module: str, cause: str) -> Callable[[str], type[Placeholder]]:
    """A `__getattr__` that gives `module` a placeholder under whatever name is asked of it."""

    def get(name: str) -> type[Placeholder]:
        # Tools probe modules for names like __wrapped__ and _repr_html_. A private class is no such name.
        if name.startswith("_") and not name[1:2].isupper():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return placeholder(module, name, cause)

    return get
