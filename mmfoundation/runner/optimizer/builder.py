"""The registries of optimizers and of the constructors that group their parameters."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import nn, optim

from mmfoundation.registry import Registry
from mmfoundation.runner.optimizer import eight_bit

__all__ = ["OPTIMIZERS", "OPTIMIZER_BUILDERS", "build_optimizer", "build_optimizer_constructor"]

OPTIMIZERS = Registry("optimizer")
OPTIMIZER_BUILDERS = Registry("optimizer builder")

for _member in vars(optim).values():
    if isinstance(_member, type) and issubclass(_member, optim.Optimizer) and _member is not optim.Optimizer:
        OPTIMIZERS.register_module(module=_member)
for _name in eight_bit.NAMES:
    OPTIMIZERS.register_lazy(_name, f"{eight_bit.__name__}:{_name}")


def build_optimizer_constructor(cfg: Mapping[str, Any]) -> Any:
    """Build an entry of `OPTIMIZER_BUILDERS`: a callable that takes a model and returns its optimizer."""
    return OPTIMIZER_BUILDERS.build(cfg)


def build_optimizer(model: nn.Module, cfg: Mapping[str, Any]) -> Any:
    """Build the optimizer of `model`.

    Args:
        model: The model, which may be wrapped for data parallelism.
        cfg: The optimizer's `type` and arguments. It may also hold `paramwise_cfg`, and the name of the
            `constructor` that reads it, by default `DefaultOptimizerConstructor`.
    """
    if not isinstance(cfg, Mapping):
        raise TypeError(f"an optimizer's config must be a dict with a 'type', got {type(cfg).__name__}")
    arguments: Any = copy.deepcopy(cfg)
    kind = arguments.pop("constructor", "DefaultOptimizerConstructor")
    rules = arguments.pop("paramwise_cfg", None)
    return build_optimizer_constructor(dict(type=kind, optimizer_cfg=arguments, paramwise_cfg=rules))(model)
