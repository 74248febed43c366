"""Hooks that keep the ranks of a run in step."""

from typing import Any

from mmfoundation.runner.dist_utils import allreduce_params
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["DistSamplerSeedHook", "SyncBuffersHook"]


@HOOKS.register_module()
class DistSamplerSeedHook(Hook):
    """Tells a distributed sampler the epoch, without which it shuffles every epoch alike."""

    def before_epoch(self, runner: RunnerLike) -> None:
        batch_sampler = getattr(runner.data_loader, "batch_sampler", None)
        samplers: list[Any] = [
            getattr(owner, "sampler", None) for owner in (runner.data_loader, batch_sampler)
        ]
        for sampler in samplers:
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(runner.epoch)
                return


@HOOKS.register_module()
class SyncBuffersHook(Hook):
    """After each epoch, averages the model's buffers over the ranks, unless `distributed` is false."""

    def __init__(self, distributed: bool = True) -> None:
        self.distributed = distributed

    def after_epoch(self, runner: RunnerLike) -> None:
        if self.distributed:
            allreduce_params(runner.model.buffers())
