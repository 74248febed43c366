"""Code that a runner calls at fixed points of a run."""

from mmfoundation.runner.hooks.hook import HOOKS, Hook

__all__ = [
    "HOOKS",
    "Hook",
]
