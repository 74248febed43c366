"""What a checkpoint holds, beside weights and optimizer, for a run to go on exactly.

Under `KEY` there is a dict of `version`, the fields of `Progress`, and `ranks`. That is a list with, for each
rank whose state was gathered, `random`, `data` (a cursor's state for each loader), `hooks`, and
`attributes` (what the model's modules list as `resumable_attributes`).
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from torch import nn

from mmfoundation.checkpoint.state_dict import unwrap
from mmfoundation.runner.hooks import Hook

__all__ = ["KEY", "Progress", "attributes_of", "by_key", "pack", "set_attributes", "unpack"]

KEY = "training_state"
_VERSION = 2
# How toolboxes note the number of ranks in the config's text. Loading that config would run it as code.
_GPU_IDS = re.compile(r"^gpu_ids = (?:range\(0, (?P<count>\d+)\)|\[(?P<list>[\d,\s]+)])", re.MULTILINE)


@dataclass
class Progress:
    """How much of a run is finished."""

    epoch: int
    iter: int
    #: The workflow's steps: epochs or iterations, training and validation alike.
    steps: int = 0
    #: The iteration at which an unfinished epoch began, if there is one.
    epoch_start: int | None = None
    #: None if the checkpoint does not say.
    world_size: int | None = None
    #: The batches in an epoch as the run began. Version 1 lacks this and the next.
    epoch_length: int | None = None
    #: The class of each optimizer, by its name; that of a lone one is "".
    optimizers: dict[str, str] = field(default_factory=dict)


def pack(progress: Progress, ranks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"version": _VERSION, **asdict(progress), "ranks": list(ranks)}


def unpack(checkpoint: Mapping[str, Any], name: str) -> tuple[Progress, list[dict[str, Any]]]:
    """The progress and the ranks' states. From another program's checkpoint, only what its meta says."""
    if (state := checkpoint.get(KEY)) is not None:
        if state["version"] > _VERSION:
            raise RuntimeError(
                f"{name} has training state {state['version']}, but this release reads only up to "
                f"{_VERSION}; upgrade mmfoundation"
            )
        names = {each.name for each in fields(Progress)}.intersection(state)
        return Progress(**{name: state[name] for name in names}), state["ranks"]
    meta = checkpoint.get("meta", {})
    if "epoch" not in meta or "iter" not in meta:
        raise ValueError(f"{name} does not say how far its run came; load its weights with load_checkpoint")
    progress = Progress(meta["epoch"], meta["iter"])
    if gpus := _GPU_IDS.search(str(meta.get("config", ""))):
        progress.world_size = int(gpus["count"] or len(re.findall(r"\d+", gpus["list"])))
    return progress, []


def by_key(hooks: Sequence[Hook]) -> Iterator[tuple[str, Hook]]:
    """Each hook under a key that stays the same when hooks of other classes are added or removed."""
    seen: Counter[str] = Counter()
    for hook in hooks:
        name = type(hook).__name__
        yield f"{name}.{seen[name]}", hook
        seen[name] += 1


def attributes_of(model: nn.Module) -> dict[str, dict[str, Any]]:
    """By each module's name, the state that it keeps outside its `state_dict`."""
    return {
        path: {name: getattr(module, name) for name in names if hasattr(module, name)}
        for path, module in unwrap(model).named_modules()
        if (names := getattr(type(module), "resumable_attributes", ()))
    }


def set_attributes(model: nn.Module, attributes: Mapping[str, Mapping[str, Any]]) -> None:
    for path, module in unwrap(model).named_modules():
        for name, value in attributes.get(path, {}).items():
            setattr(module, name, value)
