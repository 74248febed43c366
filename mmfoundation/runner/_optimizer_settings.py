"""A resumed optimizer takes its settings from the checkpoint. This says where the config wanted others."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch.optim import Optimizer

__all__ = ["differences"]

_SCHEDULED = "lr", "momentum"  # Hooks keep the value that these began with as `initial_<name>`.
_FIXED = "weight_decay", "eps", "nesterov"
_REMEDY = "To train on with the config's, load only the weights, or resume with resume_optimizer=False."


def differences(optimizer: Optimizer, state: Mapping[str, Any], saved_kind: str | None) -> Iterator[str]:
    """`saved_kind` is the class that `state` came from, if the checkpoint says."""
    kind, pairs = (
        type(optimizer).__name__,
        list(zip(optimizer.param_groups, state["param_groups"], strict=False)),
    )
    if saved_kind is None and any(("betas" in own) != ("betas" in saved) for own, saved in pairs):
        saved_kind = "a kind of Adam" if "betas" in pairs[0][1] else "no kind of Adam"
    if saved_kind not in (None, kind):
        yield f"The config's optimizer is {kind}, but the checkpoint's is {saved_kind}. {_REMEDY}"
        return
    for name in (*_SCHEDULED, *_FIXED):
        values = ([_initial(group, name) for group in pair] for pair in pairs)
        if unequal := next((both for both in values if None not in both and both[0] != both[1]), None):
            yield f"The config's {name} is {unequal[0]}, but the checkpoint's {unequal[1]} is used. {_REMEDY}"


def _initial(group: Mapping[str, Any], name: str) -> Any:
    return group.get(f"initial_{name}", group.get(name))
