"""Switches that a resumed run has passed."""

from typing import Any

__all__ = ["is_due"]


def is_due(hook: Any, runner: Any, now: int, due: int) -> bool:
    """Whether `now == due`, or this is the hook's first epoch and an unbroken run would have got there."""
    asked = vars(hook).setdefault("_switches_asked_for", set())
    is_first = due not in asked
    asked.add(due)
    return now == due or (is_first and 0 < now - due <= runner.epoch)
