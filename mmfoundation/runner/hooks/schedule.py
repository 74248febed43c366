"""What the hooks for learning rates and momenta share: when to update, and warming up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch.optim import Optimizer

from mmfoundation.runner.hooks.hook import Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["PerGroup", "ScheduleHook", "format_param", "map_groups", "param_groups", "spread", "zip_groups"]

#: A list with a value for each parameter group; for a dict of optimizers, a dict of such lists.
PerGroup = Any

_WARMUPS: dict[str, Callable[[float, float], float]] = {
    "constant": lambda ratio, left: ratio,
    "linear": lambda ratio, left: 1 - left * (1 - ratio),
    "exp": lambda ratio, left: ratio**left,
}


class ScheduleHook(Hook):
    """Sets one option of every parameter group from the progress of the run.

    The value depends on nothing but the runner's counters, so there is no state to save.
    """

    def __init__(self, by_epoch: bool, warmup: str | None, warmup_iters: int, warmup_ratio: float) -> None:
        if warmup is not None:
            if warmup not in _WARMUPS:
                raise ValueError(f"warmup must be None or one of {', '.join(_WARMUPS)}, got {warmup!r}")
            if warmup_iters <= 0:
                raise ValueError(f"a warm-up needs warmup_iters above 0, got {warmup_iters}")
            if not 0 < warmup_ratio <= 1:
                raise ValueError(f"warmup_ratio must be above 0 and at most 1, got {warmup_ratio}")
        self.by_epoch = by_epoch
        self.warmup: Any = warmup
        self.warmup_iters: Any = warmup_iters
        self.warmup_ratio = warmup_ratio

    def before_run(self, runner: RunnerLike) -> None:
        if self.by_epoch and runner.max_epochs is None:
            runner.logger.warning(
                f"{type(self).__name__} does nothing in a run without epochs; set by_epoch=False"
            )

    def before_train_epoch(self, runner: RunnerLike) -> None:
        if self.by_epoch:
            self._advance(runner)
            self._apply(runner, warming=False)

    def before_train_iter(self, runner: RunnerLike) -> None:
        warmup_left = self.warmup_iters - runner.iter if self.warmup else -1
        if not self.by_epoch:
            self._advance(runner)
        if not self.by_epoch or warmup_left >= 0:
            self._apply(runner, warming=warmup_left > 0)

    def _advance(self, runner: RunnerLike) -> None:
        """Work out the values for now, as they are without a warm-up."""
        raise NotImplementedError

    def _apply(self, runner: RunnerLike, warming: bool) -> None:
        """Give the optimizer those values, or their warm-up's."""
        raise NotImplementedError

    def _now(self, runner: RunnerLike) -> int:
        return runner.epoch if self.by_epoch else runner.iter

    def _total(self, runner: RunnerLike) -> int:
        return runner.max_epochs if self.by_epoch else runner.max_iters

    def _fraction(self, runner: RunnerLike) -> float:
        return self._now(runner) / self._total(runner)

    def _warmup_factor(self, cur_iters: int) -> float:
        return _WARMUPS[self.warmup](self.warmup_ratio, 1 - cur_iters / self.warmup_iters)

    @staticmethod
    def _by_iteration(by_epoch: bool) -> bool:
        """The `by_epoch` of a schedule that only counts iterations."""
        if by_epoch:
            raise ValueError("this schedule counts iterations, so by_epoch must be False")
        return False


def param_groups(runner: RunnerLike) -> PerGroup:
    """The parameter groups themselves."""
    return _map_optimizers(lambda _, optimizer: optimizer.param_groups, runner)


def spread(setting: Any, runner: RunnerLike) -> PerGroup:
    """A value for each group, from a `setting` as `format_param` takes it."""
    return _map_optimizers(lambda name, optimizer: format_param(name, optimizer, setting), runner)


def map_groups(function: Callable[[Any], Any], values: PerGroup) -> PerGroup:
    """Apply `function` to the value of each group."""
    if isinstance(values, dict):
        return {name: map_groups(function, part) for name, part in values.items()}
    return [function(value) for value in values]


def zip_groups(runner: RunnerLike, values: PerGroup) -> Iterator[tuple[dict[str, Any], Any]]:
    """Pair each parameter group with its value. Groups that were added during the run have none."""
    if isinstance(runner.optimizer, dict) and values:
        for name, optimizer in runner.optimizer.items():
            yield from zip(optimizer.param_groups, values[name], strict=False)
    elif values:
        yield from zip(runner.optimizer.param_groups, values, strict=False)


def format_param(name: str, optim: Optimizer, param: Any) -> list[float]:
    """A value for each group of the optimizer `name`, from one number, a list, or a dict of those by name."""
    if isinstance(param, Mapping):
        if name not in param:
            raise KeyError(f"the optimizer {name} has no value in {dict(param)}")
        param = param[name]
    count = len(optim.param_groups)
    values = list(param) if isinstance(param, Sequence) else [param] * count
    if len(values) != count:
        raise ValueError(f"{name} has {count} parameter groups, and got {len(values)} values: {param!r}")
    return values


def _map_optimizers(function: Callable[[str, Optimizer], Sequence[Any]], runner: RunnerLike) -> PerGroup:
    """Call `function` with each optimizer and its name, which for a lone one is that of its class."""
    if runner.optimizer is None:
        raise ValueError("a schedule needs an optimizer, and the runner has none")
    if isinstance(runner.optimizer, dict):
        return {name: function(name, optimizer) for name, optimizer in runner.optimizer.items()}
    return function(type(runner.optimizer).__name__, runner.optimizer)
