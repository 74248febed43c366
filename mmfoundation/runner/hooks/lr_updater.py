"""Learning-rate schedules. The `policy` of an `lr_config` is a class's name without `LrUpdaterHook`."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from mmfoundation.runner.hooks import curves
from mmfoundation.runner.hooks.curves import annealing_cos, annealing_linear, get_position_from_periods
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.runner.hooks.schedule import (
    PerGroup,
    ScheduleHook,
    format_param,
    map_groups,
    param_groups,
    spread,
    zip_groups,
)

__all__ = [
    "CosineAnnealingLrUpdaterHook",
    "CosineRestartLrUpdaterHook",
    "CyclicLrUpdaterHook",
    "ExpLrUpdaterHook",
    "FixedLrUpdaterHook",
    "FlatCosineAnnealingLrUpdaterHook",
    "InvLrUpdaterHook",
    "LinearAnnealingLrUpdaterHook",
    "LrUpdaterHook",
    "OneCycleLrUpdaterHook",
    "PolyLrUpdaterHook",
    "StepLrUpdaterHook",
    "annealing_cos",
    "annealing_linear",
    "format_param",
    "get_position_from_periods",
]


class LrUpdaterHook(ScheduleHook):
    """The base of learning-rate schedules. A new one only needs `get_lr`.

    Args:
        by_epoch: Count progress in epochs rather than iterations.
        warmup: How the rate rises at first: "constant", "linear", "exp" or None.
        warmup_iters: For how many iterations.
        warmup_ratio: The fraction of the scheduled rate that it starts from.
        warmup_by_epoch: `warmup_iters` counts epochs.
    """

    def __init__(
        self,
        by_epoch: bool = True,
        warmup: str | None = None,
        warmup_iters: int = 0,
        warmup_ratio: float = 0.1,
        warmup_by_epoch: bool = False,
    ) -> None:
        super().__init__(by_epoch, warmup, warmup_iters, warmup_ratio)
        self.warmup_by_epoch = warmup_by_epoch
        self.warmup_epochs: Any = None
        if warmup_by_epoch:  # The length of an epoch is not known yet.
            self.warmup_epochs, self.warmup_iters = warmup_iters, None
        self.base_lr: PerGroup = []
        self.regular_lr: PerGroup = []

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        """The rate now, before any warm-up, of a group whose rate in the config is `base_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def get_regular_lr(self, runner: RunnerLike) -> PerGroup:
        """`get_lr` of every group."""
        return map_groups(lambda base: self.get_lr(runner, base), self.base_lr)

    def get_warmup_lr(self, cur_iters: int) -> PerGroup:
        """The rate of every group, `cur_iters` into the warm-up."""
        factor = self._warmup_factor(cur_iters)
        return map_groups(lambda lr: lr * factor, self.regular_lr)

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        # A resumed optimizer brings its initial_lr, while its lr has moved on.
        groups = param_groups(runner)
        self.base_lr = map_groups(lambda group: group.setdefault("initial_lr", group["lr"]), groups)

    def before_train_epoch(self, runner: RunnerLike) -> None:
        self._count_warmup(runner)
        super().before_train_epoch(runner)

    def before_train_iter(self, runner: RunnerLike) -> None:
        self._count_warmup(runner)  # A runner that counts iterations announces no epochs.
        super().before_train_iter(runner)

    def _count_warmup(self, runner: RunnerLike) -> None:
        if self.warmup_iters is None:
            self.warmup_iters = self.warmup_epochs * len(runner.data_loader)

    def _advance(self, runner: RunnerLike) -> None:
        self.regular_lr = self.get_regular_lr(runner)

    def _apply(self, runner: RunnerLike, warming: bool) -> None:
        self._set_lr(runner, self.get_warmup_lr(runner.iter) if warming else self.regular_lr)

    def _set_lr(self, runner: RunnerLike, lr_groups: PerGroup) -> None:
        for group, lr in zip_groups(runner, lr_groups):
            group["lr"] = lr


@HOOKS.register_module()
class FixedLrUpdaterHook(LrUpdaterHook):
    """A constant rate after the warm-up."""

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return base_lr


@HOOKS.register_module()
class StepLrUpdaterHook(LrUpdaterHook):
    """Multiplies the rate by `gamma` at each milestone in `step`, or every `step`, down to `min_lr`."""

    def __init__(
        self, step: int | Sequence[int], gamma: float = 0.1, min_lr: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.step, self.gamma, self.min_lr = curves.check_steps(step), gamma, min_lr

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return curves.step_decay(base_lr, self._now(runner), self.step, self.gamma, self.min_lr)


@HOOKS.register_module()
class ExpLrUpdaterHook(LrUpdaterHook):
    """The rate times `gamma ** t`, after `t` epochs or iterations."""

    def __init__(self, gamma: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = gamma

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return base_lr * self.gamma ** self._now(runner)


@HOOKS.register_module()
class InvLrUpdaterHook(LrUpdaterHook):
    """The rate over `(1 + gamma * t) ** power`, after `t` epochs or iterations."""

    def __init__(self, gamma: float, power: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma, self.power = gamma, power

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return base_lr * (1 + self.gamma * self._now(runner)) ** -self.power


@HOOKS.register_module()
class PolyLrUpdaterHook(LrUpdaterHook):
    """Falls to `min_lr` as the part of the run that is left, to the `power`."""

    def __init__(self, power: float = 1.0, min_lr: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.power, self.min_lr = power, min_lr

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return self.min_lr + (base_lr - self.min_lr) * (1 - self._fraction(runner)) ** self.power


class _AnnealingLrUpdaterHook(LrUpdaterHook):
    def __init__(self, min_lr: float | None = None, min_lr_ratio: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        curves.check_floor("min_lr", min_lr, min_lr_ratio)
        self.min_lr, self.min_lr_ratio = min_lr, min_lr_ratio

    def _floor(self, base_lr: float) -> float:
        return curves.floor_of(base_lr, self.min_lr, self.min_lr_ratio)


@HOOKS.register_module()
class LinearAnnealingLrUpdaterHook(_AnnealingLrUpdaterHook):
    """A line down to `min_lr`, or to `min_lr_ratio` of the rate."""

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return annealing_linear(base_lr, self._floor(base_lr), self._fraction(runner))


@HOOKS.register_module()
class CosineAnnealingLrUpdaterHook(_AnnealingLrUpdaterHook):
    """Half a cosine down to `min_lr`, or to `min_lr_ratio` of the rate."""

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return annealing_cos(base_lr, self._floor(base_lr), self._fraction(runner))


@HOOKS.register_module()
class FlatCosineAnnealingLrUpdaterHook(_AnnealingLrUpdaterHook):
    """Constant for the fraction `start_percent` of the run, then half a cosine."""

    def __init__(
        self,
        start_percent: float = 0.75,
        min_lr: float | None = None,
        min_lr_ratio: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(min_lr, min_lr_ratio, **kwargs)
        self.start_percent = curves.check_fraction("start_percent", start_percent)

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        now, total = self._now(runner), self._total(runner)
        flat = round(total * self.start_percent)
        if now < flat:
            return base_lr
        return annealing_cos(base_lr, self._floor(base_lr), (now - flat) / (total - flat))


@HOOKS.register_module()
class CosineRestartLrUpdaterHook(_AnnealingLrUpdaterHook):
    """Half a cosine in each of `periods`, as high as its entry in `restart_weights`."""

    def __init__(
        self,
        periods: Sequence[int],
        restart_weights: Sequence[float] = (1,),
        min_lr: float | None = None,
        min_lr_ratio: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(min_lr, min_lr_ratio, **kwargs)
        if len(periods) != len(restart_weights):
            raise ValueError(f"each of the periods {periods} needs a restart weight, got {restart_weights}")
        self.periods, self.restart_weights = periods, restart_weights
        self.cumulative_periods = list(accumulate(periods))

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        if sum(self.periods) < (total := self._total(runner) or 0):
            raise ValueError(f"the periods {self.periods} end before the run does, at {total}")

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        now = self._now(runner)
        index = get_position_from_periods(now, self.cumulative_periods)
        period, end = self.periods[index], self.cumulative_periods[index]
        fraction = (now - (end - period)) / period
        return annealing_cos(base_lr, self._floor(base_lr), fraction, self.restart_weights[index])


@HOOKS.register_module()
class CyclicLrUpdaterHook(LrUpdaterHook):
    """Cycles that rise from the rate to a peak and then fall.

    Args:
        by_epoch: Must be False.
        target_ratio: The peak and the end of a cycle, as multiples of the rate. One number `r` means
            `(r, r / 1e5)`.
        cyclic_times: The number of cycles in the run.
        step_ratio_up: The part of a cycle that rises.
        anneal_strategy: "cos" or "linear".
        gamma: How much of its height a peak keeps from one cycle to the next.
    """

    def __init__(
        self,
        by_epoch: bool = False,
        target_ratio: float | Sequence[float] = (10, 1e-4),
        cyclic_times: int = 1,
        step_ratio_up: float = 0.4,
        anneal_strategy: str = "cos",
        gamma: float = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(self._by_iteration(by_epoch), **kwargs)
        curves.check_fraction("gamma", gamma)
        self._curve = curves.Cycles(target_ratio, cyclic_times, step_ratio_up, anneal_strategy, gamma)

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        self._curve.check_length(runner.max_iters)

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        return self._curve(base_lr, runner.iter, runner.max_iters)


@HOOKS.register_module()
class OneCycleLrUpdaterHook(LrUpdaterHook):
    """The 1cycle policy (arXiv:1708.07120). The rate in the optimizer's config plays no part.

    Args:
        max_lr: The peak: a number, one for each group, or a dict of those by optimizer.
        total_steps: The cycle's length in iterations, if it outlasts the run.
        pct_start: The part of the cycle that rises.
        anneal_strategy: "cos" or "linear".
        div_factor: The peak over the first rate.
        final_div_factor: The first rate over the last.
        three_phase: Fall back to the first rate as fast as it rose, and only then to the last.
    """

    def __init__(
        self,
        max_lr: float | Sequence[float] | dict[str, Any],
        total_steps: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        div_factor: float = 25,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(self._by_iteration(kwargs.pop("by_epoch", False)), **kwargs)
        self._max_lr, self.total_steps = max_lr, total_steps
        self.div_factor, self.final_div_factor = div_factor, final_div_factor
        self._curve = curves.OneCycle(pct_start, anneal_strategy, three_phase)

    def before_run(self, runner: RunnerLike) -> None:
        if self.total_steps is not None and self.total_steps < runner.max_iters:
            raise ValueError(f"total_steps is {self.total_steps}, less than the run's {runner.max_iters}")
        self.base_lr = map_groups(lambda peak: peak / self.div_factor, spread(self._max_lr, runner))
        for group, lr in zip_groups(runner, self.base_lr):
            group.setdefault("initial_lr", lr)

    def get_lr(self, runner: RunnerLike, base_lr: float) -> float:
        peak, last = base_lr * self.div_factor, base_lr * (1 / self.final_div_factor)
        return self._curve(base_lr, peak, last, runner.iter, self.total_steps or runner.max_iters)
