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
from mmfoundation.runner.base_runner import BaseRunner
from mmfoundation.runner.builder import RUNNER_BUILDERS, RUNNERS, DefaultRunnerConstructor, build_runner
from mmfoundation.runner.dist_utils import allreduce_grads, allreduce_params, master_only
from mmfoundation.runner.epoch_based_runner import EpochBasedRunner
from mmfoundation.runner.fp16_utils import auto_fp16, force_fp32, wrap_fp16_model
from mmfoundation.runner.hooks import (
    HOOKS,
    CheckpointHook,
    ClosureHook,
    DistSamplerSeedHook,
    EMAHook,
    Hook,
    SyncBuffersHook,
)
from mmfoundation.runner.iter_based_runner import IterBasedRunner, IterLoader
from mmfoundation.runner.launch import init_dist
from mmfoundation.runner.log_buffer import LogBuffer
from mmfoundation.runner.optimizer import (
    OPTIMIZER_BUILDERS,
    OPTIMIZERS,
    DefaultOptimizerConstructor,
    build_optimizer,
    build_optimizer_constructor,
)
from mmfoundation.runner.priority import Priority, get_priority
from mmfoundation.runner.utils import get_host_info, get_time_str, set_random_seed

__all__ = [
    "HOOKS",
    "OPTIMIZERS",
    "OPTIMIZER_BUILDERS",
    "RUNNERS",
    "RUNNER_BUILDERS",
    "BaseModule",
    "BaseRunner",
    "CheckpointHook",
    "CheckpointLoader",
    "ClosureHook",
    "DefaultOptimizerConstructor",
    "DefaultRunnerConstructor",
    "DistSamplerSeedHook",
    "EMAHook",
    "EpochBasedRunner",
    "Hook",
    "IterBasedRunner",
    "IterLoader",
    "LogBuffer",
    "ModuleDict",
    "ModuleList",
    "Priority",
    "Sequential",
    "SyncBuffersHook",
    "allreduce_grads",
    "allreduce_params",
    "auto_fp16",
    "build_optimizer",
    "build_optimizer_constructor",
    "build_runner",
    "force_fp32",
    "get_dist_info",
    "get_host_info",
    "get_priority",
    "get_state_dict",
    "get_time_str",
    "init_dist",
    "load_checkpoint",
    "load_state_dict",
    "master_only",
    "save_checkpoint",
    "set_random_seed",
    "weights_to_cpu",
    "wrap_fp16_model",
]
