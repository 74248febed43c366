"""Momentum schedules, on the curves of the learning rate. For Adam and its kin, they set the first beta."""

from collections.abc import Sequence
from typing import Any

from mmfoundation.runner.hooks import curves
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.runner.hooks.schedule import (
    PerGroup,
    ScheduleHook,
    map_groups,
    param_groups,
    spread,
    zip_groups,
)

__all__ = [
    "CosineAnnealingMomentumUpdaterHook",
    "CyclicMomentumUpdaterHook",
    "LinearAnnealingMomentumUpdaterHook",
    "MomentumUpdaterHook",
    "OneCycleMomentumUpdaterHook",
    "StepMomentumUpdaterHook",
]


class MomentumUpdaterHook(ScheduleHook):
    """The base of momentum schedules. A new one only needs `get_momentum`.

    The arguments are those of `LrUpdaterHook`, but a warm-up divides by the factor: it starts higher.
    """

    def __init__(
        self,
        by_epoch: bool = True,
        warmup: str | None = None,
        warmup_iters: int = 0,
        warmup_ratio: float = 0.9,
    ) -> None:
        super().__init__(by_epoch, warmup, warmup_iters, warmup_ratio)
        self.base_momentum: PerGroup = []
        self.regular_momentum: PerGroup = []

    def get_momentum(self, runner: RunnerLike, base_momentum: Any) -> float:
        """The momentum now, before any warm-up, of a group that has `base_momentum` in the config."""
        raise NotImplementedError(f"{type(self).__name__} must define get_momentum")

    def get_regular_momentum(self, runner: RunnerLike) -> PerGroup:
        """`get_momentum` of every group."""
        return map_groups(lambda base: self.get_momentum(runner, base), self.base_momentum)

    def get_warmup_momentum(self, cur_iters: int) -> PerGroup:
        """The momentum of every group, `cur_iters` into the warm-up."""
        factor = self._warmup_factor(cur_iters)
        return map_groups(lambda momentum: momentum / factor, self.regular_momentum)

    def before_run(self, runner: RunnerLike) -> None:
        def initial(group: dict[str, Any]) -> float:
            if "momentum" not in group and "betas" not in group:
                raise ValueError(f"{type(self).__name__} needs an optimizer that has momentum or betas")
            now = group["momentum"] if "momentum" in group else group["betas"][0]
            return group.setdefault("initial_momentum", now)

        super().before_run(runner)
        self.base_momentum = map_groups(initial, param_groups(runner))

    def _advance(self, runner: RunnerLike) -> None:
        self.regular_momentum = self.get_regular_momentum(runner)

    def _apply(self, runner: RunnerLike, warming: bool) -> None:
        self._set_momentum(
            runner, self.get_warmup_momentum(runner.iter) if warming else self.regular_momentum
        )

    def _set_momentum(self, runner: RunnerLike, momentum_groups: PerGroup) -> None:
        for group, momentum in zip_groups(runner, momentum_groups):
            if "momentum" in group:
                group["momentum"] = momentum
            else:
                group["betas"] = (momentum, *group["betas"][1:])


@HOOKS.register_module()
class StepMomentumUpdaterHook(MomentumUpdaterHook):
    """Multiplies by `gamma` at each milestone in `step`, or every `step`, down to `min_momentum`."""

    def __init__(
        self, step: int | Sequence[int], gamma: float = 0.5, min_momentum: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.step, self.gamma, self.min_momentum = curves.check_steps(step), gamma, min_momentum

    def get_momentum(self, runner: RunnerLike, base_momentum: float) -> float:
        return curves.step_decay(base_momentum, self._now(runner), self.step, self.gamma, self.min_momentum)


class _AnnealingMomentumUpdaterHook(MomentumUpdaterHook):
    def __init__(
        self, min_momentum: float | None = None, min_momentum_ratio: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        curves.check_floor("min_momentum", min_momentum, min_momentum_ratio)
        self.min_momentum, self.min_momentum_ratio = min_momentum, min_momentum_ratio

    def _floor(self, base_momentum: float) -> float:
        return curves.floor_of(base_momentum, self.min_momentum, self.min_momentum_ratio)


@HOOKS.register_module()
class LinearAnnealingMomentumUpdaterHook(_AnnealingMomentumUpdaterHook):
    """A line to `min_momentum`, or to `min_momentum_ratio` of the momentum."""

    def get_momentum(self, runner: RunnerLike, base_momentum: float) -> float:
        return curves.annealing_linear(base_momentum, self._floor(base_momentum), self._fraction(runner))


@HOOKS.register_module()
class CosineAnnealingMomentumUpdaterHook(_AnnealingMomentumUpdaterHook):
    """Half a cosine to `min_momentum`, or to `min_momentum_ratio` of the momentum."""

    def get_momentum(self, runner: RunnerLike, base_momentum: float) -> float:
        return curves.annealing_cos(base_momentum, self._floor(base_momentum), self._fraction(runner))


@HOOKS.register_module()
class CyclicMomentumUpdaterHook(MomentumUpdaterHook):
    """The cycles of `CyclicLrUpdaterHook`. By default the momentum dips while the rate peaks."""

    def __init__(
        self,
        by_epoch: bool = False,
        target_ratio: float | Sequence[float] = (0.85 / 0.95, 1.0),
        cyclic_times: int = 1,
        step_ratio_up: float = 0.4,
        anneal_strategy: str = "cos",
        gamma: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(self._by_iteration(by_epoch), **kwargs)
        self._curve = curves.Cycles(target_ratio, cyclic_times, step_ratio_up, anneal_strategy, gamma)

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        self._curve.check_length(runner.max_iters)

    def get_momentum(self, runner: RunnerLike, base_momentum: float) -> float:
        return self._curve(base_momentum, runner.iter, runner.max_iters)


@HOOKS.register_module()
class OneCycleMomentumUpdaterHook(MomentumUpdaterHook):
    """The mirror of `OneCycleLrUpdaterHook`: from `max_momentum` down to `base_momentum` and back.

    Either is a number, one for each group, or a dict of those by optimizer.
    """

    def __init__(
        self,
        base_momentum: float | Sequence[float] | dict[str, Any] = 0.85,
        max_momentum: float | Sequence[float] | dict[str, Any] = 0.95,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(self._by_iteration(kwargs.pop("by_epoch", False)), **kwargs)
        self._bounds = {"base_momentum": base_momentum, "max_momentum": max_momentum}
        self._curve = curves.OneCycle(pct_start, anneal_strategy, three_phase)

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        for key, bound in self._bounds.items():
            for group, value in zip_groups(runner, spread(bound, runner)):
                group[key] = value

    def get_regular_momentum(self, runner: RunnerLike) -> PerGroup:
        return map_groups(lambda group: self.get_momentum(runner, group), param_groups(runner))

    def get_momentum(self, runner: RunnerLike, param_group: dict[str, Any]) -> float:
        low, high = param_group["base_momentum"], param_group["max_momentum"]
        return self._curve(high, low, high, runner.iter, runner.max_iters)
