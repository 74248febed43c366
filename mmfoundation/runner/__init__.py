"""What training code needs, under the one name where it looks for it."""

from mmfoundation.checkpoint import (
    CheckpointLoader,
    get_state_dict,
    load_checkpoint,
    load_state_dict,
    save_checkpoint,
    weights_to_cpu,
)
from mmfoundation.cnn import BaseModule, ModuleDict, ModuleList, Sequential
from mmfoundation.parallel import get_dist_info
from mmfoundation.runner.fp16_utils import auto_fp16, force_fp32, wrap_fp16_model
from mmfoundation.runner.optimizer import (
    OPTIMIZER_BUILDERS,
    OPTIMIZERS,
    DefaultOptimizerConstructor,
    build_optimizer,
    build_optimizer_constructor,
)

__all__ = [
    "OPTIMIZERS",
    "OPTIMIZER_BUILDERS",
    "BaseModule",
    "CheckpointLoader",
    "DefaultOptimizerConstructor",
    "ModuleDict",
    "ModuleList",
    "Sequential",
    "auto_fp16",
    "build_optimizer",
    "build_optimizer_constructor",
    "force_fp32",
    "get_dist_info",
    "get_state_dict",
    "load_checkpoint",
    "load_state_dict",
    "save_checkpoint",
    "weights_to_cpu",
    "wrap_fp16_model",
]
