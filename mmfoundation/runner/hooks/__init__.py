"""Code that a runner calls at fixed points of a run."""

from mmfoundation.runner.hooks.checkpoint import CheckpointHook
from mmfoundation.runner.hooks.closure import ClosureHook
from mmfoundation.runner.hooks.distributed import DistSamplerSeedHook, SyncBuffersHook
from mmfoundation.runner.hooks.ema import EMAHook
from mmfoundation.runner.hooks.hook import HOOKS, Hook

__all__ = [
    "HOOKS",
    "CheckpointHook",
    "ClosureHook",
    "DistSamplerSeedHook",
    "EMAHook",
    "Hook",
    "SyncBuffersHook",
]
