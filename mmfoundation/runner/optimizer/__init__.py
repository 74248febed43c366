"""Build optimizers from configs."""

from mmfoundation.runner.optimizer.builder import (
    OPTIMIZER_BUILDERS,
    OPTIMIZERS,
    build_optimizer,
    build_optimizer_constructor,
)
from mmfoundation.runner.optimizer.default_constructor import DefaultOptimizerConstructor
from mmfoundation.runner.optimizer.layer_decay import LayerwiseDecayOptimizerConstructor

__all__ = [
    "OPTIMIZERS",
    "OPTIMIZER_BUILDERS",
    "DefaultOptimizerConstructor",
    "LayerwiseDecayOptimizerConstructor",
    "build_optimizer",
    "build_optimizer_constructor",
]
