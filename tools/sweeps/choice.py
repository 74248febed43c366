"""Which configs take a step, and which families and heads that covers."""

import re
from collections import defaultdict
from typing import Any

from torch import nn

from mmfoundation.compat.models import dicts_in
from sweeps.journal import Outcome

#: What a built config's outcome lists. Each name under these keys gets a step.
KINDS = "families", "heads", "parts"


def heads_of(model: nn.Module) -> list[str]:
    """From the model and not from its config, since a head may make others by itself."""
    names = {type(module).__name__ for module in model.modules()}
    return sorted(name for name in names if re.search(r"Head(V\d+|Module)?$", name))


def parts_of(settings: dict[str, Any]) -> list[str]:
    """The assigners, samplers, coders and losses in a model's config: where heads make their indices."""
    names = {str(part.get("type")).rpartition(".")[2] for part in dicts_in(settings)}
    return sorted(name for name in names if re.search(r"(Assigner|Sampler|Coder|Loss|Tracker)(V\d+)?$", name))


def choose(built: dict[str, Outcome]) -> list[str]:
    """The smallest config of each family, and then of each head or part that is still missing."""
    chosen: set[str] = set()
    for kind in KINDS:
        for configs in configs_by_name(built, kind).values():
            if chosen.isdisjoint(configs):
                chosen.update([config for config in configs if not built[config]["obstacle"]][:1])
    return sorted(chosen)


def configs_by_name(built: dict[str, Outcome], kind: str) -> dict[str, list[str]]:
    """For each family, head or part, the configs that have it and build, the smallest first."""
    found = defaultdict(list)
    for config in sorted(built, key=lambda config: (built[config].get("parameters", 0), config)):
        for name in built[config].get(kind, ()):
            found[name].append(config)
    return dict(found)
