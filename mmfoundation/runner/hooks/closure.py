"""A hook made of one function."""

from collections.abc import Callable
from typing import Any

from mmfoundation.runner.hooks.hook import HOOKS, Hook

__all__ = ["ClosureHook"]


@HOOKS.register_module()
class ClosureHook(Hook):
    """Calls `fn(runner)` at the stage `fn_name`, such as "after_train_epoch"."""

    def __init__(self, fn_name: str, fn: Callable[[Any], object]) -> None:
        if not (fn_name.startswith(("before_", "after_")) and hasattr(self, fn_name)):
            raise ValueError(f"{fn_name!r} is not a stage; there are {', '.join(self.stages)}")
        if not callable(fn):
            raise TypeError(f"fn must be callable, got {type(fn).__name__}")
        setattr(self, fn_name, fn)
