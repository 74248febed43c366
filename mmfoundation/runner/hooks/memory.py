"""Hand cached GPU memory back to the driver."""

import torch

from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["EmptyCacheHook"]


@HOOKS.register_module()
class EmptyCacheHook(Hook):
    """Calls `torch.cuda.empty_cache` at the chosen stages, for other programs that share the GPU."""

    def __init__(
        self, before_epoch: bool = False, after_epoch: bool = True, after_iter: bool = False
    ) -> None:
        self._stages = dict(before_epoch=before_epoch, after_epoch=after_epoch, after_iter=after_iter)

    def before_epoch(self, runner: RunnerLike) -> None:
        self._empty_at("before_epoch")

    def after_epoch(self, runner: RunnerLike) -> None:
        self._empty_at("after_epoch")

    def after_iter(self, runner: RunnerLike) -> None:
        self._empty_at("after_iter")

    def _empty_at(self, stage: str) -> None:
        if self._stages[stage]:
            torch.cuda.empty_cache()
