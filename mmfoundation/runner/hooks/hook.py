"""Code that a runner calls at fixed points of a run."""

from typing import Any

from mmfoundation.registry import Registry
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import is_method_overridden

__all__ = ["AS_ON_RANK_0", "HOOKS", "Hook"]

HOOKS = Registry("hook")

#: In a hook's `state_dict` on a later rank, this stands for the entry that rank 0 has under the same key.
AS_ON_RANK_0 = "<as on rank 0>"


class Hook:
    """Override the stages that you need.

    `before_epoch`, `after_epoch`, `before_iter` and `after_iter` stand for both their train and val stages.
    A hook that remembers anything between iterations also overrides `state_dict` and `load_state_dict`, so
    that a resumed run goes on exactly.
    """

    stages = (
        "before_run",
        "before_train_epoch",
        "before_train_iter",
        "after_train_iter",
        "after_train_epoch",
        "before_val_epoch",
        "before_val_iter",
        "after_val_iter",
        "after_val_epoch",
        "after_run",
    )

    #: Set when the hook is registered.
    priority: int

    def before_run(self, runner: RunnerLike) -> None: ...

    def after_run(self, runner: RunnerLike) -> None: ...

    def before_epoch(self, runner: RunnerLike) -> None: ...

    def after_epoch(self, runner: RunnerLike) -> None: ...

    def before_iter(self, runner: RunnerLike) -> None: ...

    def after_iter(self, runner: RunnerLike) -> None: ...

    def before_train_epoch(self, runner: RunnerLike) -> None:
        self.before_epoch(runner)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        self.after_epoch(runner)

    def before_train_iter(self, runner: RunnerLike) -> None:
        self.before_iter(runner)

    def after_train_iter(self, runner: RunnerLike) -> None:
        self.after_iter(runner)

    def before_val_epoch(self, runner: RunnerLike) -> None:
        self.before_epoch(runner)

    def after_val_epoch(self, runner: RunnerLike) -> None:
        self.after_epoch(runner)

    def before_val_iter(self, runner: RunnerLike) -> None:
        self.before_iter(runner)

    def after_val_iter(self, runner: RunnerLike) -> None:
        self.after_iter(runner)

    def before_pause(self, runner: RunnerLike) -> None:
        """Called before the runner is `paused`, as it is to save or to evaluate."""

    def after_pause(self, runner: RunnerLike) -> None: ...

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        """What a checkpoint keeps for this hook on this rank: tensors and plain Python data."""
        return {}

    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        """Take back a state that was not empty. It is called once every hook's `before_run` has run."""

    def every_n_epochs(self, runner: RunnerLike, n: int) -> bool:
        return n > 0 and (runner.epoch + 1) % n == 0

    def every_n_inner_iters(self, runner: RunnerLike, n: int) -> bool:
        return n > 0 and (runner.inner_iter + 1) % n == 0

    def every_n_iters(self, runner: RunnerLike, n: int) -> bool:
        return n > 0 and (runner.iter + 1) % n == 0

    def end_of_epoch(self, runner: RunnerLike) -> bool:
        return len(runner.data_loader) == runner.inner_iter + 1

    def is_last_epoch(self, runner: RunnerLike) -> bool:
        return runner.max_epochs == runner.epoch + 1

    def is_last_iter(self, runner: RunnerLike) -> bool:
        return runner.max_iters == runner.iter + 1

    def get_triggered_stages(self) -> list[str]:
        """The stages at which this hook does something."""

        def acts_at(stage: str) -> bool:
            general = stage.replace("_train", "").replace("_val", "")
            return is_method_overridden(stage, Hook, self) or is_method_overridden(general, Hook, self)

        return list(filter(acts_at, Hook.stages))
