"""mmpretrain's and mmaction's multimodal models, which cannot be imported beside transformers 5."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from mmfoundation.compat.repairs.repair import wrap
from mmfoundation.compat.repos._record import Own

__all__ = ["asking_for_transformers_4", "not_by_transformers_5", "without_multimodal"]

_REASON = "its multimodal models cannot be imported beside transformers 5, and take all the others with them"


def not_by_transformers_5(satisfies: Callable[[str], bool]) -> Callable[[str], bool]:
    @functools.wraps(satisfies)
    def satisfy_requirement(dep: str) -> bool:
        return satisfies(dep) and not (dep == "transformers>=4.28.0" and satisfies("transformers>=5.0.0a0"))

    return satisfy_requirement


def asking_for_transformers_4(register: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(register)
    def register_multimodal_placeholder(names: list[str], registry: Any) -> None:
        for name in names:
            registry.register_module(name=name, module=_placeholder(name))

    return register_multimodal_placeholder


def _placeholder(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise ImportError(f"{name} needs its repo's `multimodal` extra, and transformers 4")

    return refuse


def without_multimodal(versions: str) -> tuple[Own, ...]:
    """Leave those models out there. Building one then says what it needs."""
    wrappers: dict[str, Callable[[Any], Any]] = {
        "satisfy_requirement": not_by_transformers_5,
        "register_multimodal_placeholder": asking_for_transformers_4,
    }
    return tuple(
        Own("utils/dependency.py", wrap(_REASON, *pair), versions=versions) for pair in wrappers.items()
    )
