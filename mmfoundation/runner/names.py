"""Short names for the common optimizers and schedules, for command lines and typed settings."""

from enum import Enum
from typing import Any

from torch.optim import Optimizer, lr_scheduler

from mmfoundation.runner.hooks import HOOKS, LrUpdaterHook
from mmfoundation.runner.optimizer import OPTIMIZERS

__all__ = [
    "OptimizerName",
    "SchedulerName",
    "get_lr_scheduler_class",
    "get_optimizer_class",
    "get_scheduler_class",
]


class _Name(str, Enum):
    def __str__(self) -> str:
        return self.value

    @classmethod
    def _missing_(cls, value: object) -> Any:
        for member in cls:
            if member == str(value).lower():
                return member
        raise ValueError(f"{value!r} is no {cls.__name__}; choose from {', '.join(cls)}")


class OptimizerName(_Name):
    """The 8-bit ones come from bitsandbytes."""

    ADAM = "adam"
    ADAMW = "adamw"
    SGD = "sgd"
    ADAM_8BIT_BNB = "adam_8bit_bnb"
    ADAMW_8BIT_BNB = "adamw_8bit_bnb"


class SchedulerName(_Name):
    """Both anneal the learning rate to `min_lr`, or to `min_lr_ratio` of itself."""

    COSINE_ANNEALING = "cosine_annealing"
    LINEAR = "linear"


_REGISTERED_AS: dict[_Name, str] = {
    OptimizerName.ADAM: "Adam",
    OptimizerName.ADAMW: "AdamW",
    OptimizerName.SGD: "SGD",
    OptimizerName.ADAM_8BIT_BNB: "Adam8bit",
    OptimizerName.ADAMW_8BIT_BNB: "AdamW8bit",
    SchedulerName.COSINE_ANNEALING: "CosineAnnealingLrUpdaterHook",
    SchedulerName.LINEAR: "LinearAnnealingLrUpdaterHook",
}


def get_optimizer_class(name: OptimizerName | str) -> type[Optimizer]:
    """The class in `OPTIMIZERS` that `name` stands for."""
    return OPTIMIZERS.get(_REGISTERED_AS[OptimizerName(name)])


def get_scheduler_class(name: SchedulerName | str) -> type[LrUpdaterHook]:
    """The hook in `HOOKS` that `name` stands for."""
    return HOOKS.get(_REGISTERED_AS[SchedulerName(name)])


def get_lr_scheduler_class(name: SchedulerName | str) -> type[lr_scheduler.LRScheduler]:
    """torch's scheduler for `name`, for a loop that uses no runner. Its arguments are torch's."""
    is_linear = SchedulerName(name) is SchedulerName.LINEAR
    return lr_scheduler.LinearLR if is_linear else lr_scheduler.CosineAnnealingLR
