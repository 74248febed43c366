"""Take a run's state where it can be interrupted, and put that state back into a later run."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch import Tensor

from mmfoundation.checkpoint import get_state_dict, load_state_dict
from mmfoundation.parallel.nested import map_tensors
from mmfoundation.runner import _random_state, _training_state
from mmfoundation.runner._cursor import Cursor
from mmfoundation.runner._termination import Termination
from mmfoundation.runner._training_state import Progress
from mmfoundation.runner.hooks import CheckpointHook
from mmfoundation.runner.hooks.hook import AS_ON_RANK_0

if TYPE_CHECKING:
    from mmfoundation.runner.base_runner import BaseRunner

__all__ = ["Recovery"]


class Recovery:
    """Looks after all that `runner` needs for an exact resume, other than weights, optimizer and counters."""

    def __init__(self, runner: BaseRunner) -> None:
        self.cursors: list[Cursor] = []
        self.termination = Termination()
        # In a cycle, loaders would be left to the collector, under which each worker takes seconds to stop.
        self._runner: BaseRunner = weakref.proxy(runner)
        self._before_fetch: dict[str, Any] | None = None
        self._paused_states: list[dict[str, Any]] | None = None
        self._waiting_state: dict[str, Any] = {}
        self._waiting_weights: dict[str, Any] = {}

    def rank_states(self) -> list[dict[str, Any]]:
        """The states of all ranks if they are paused together, and otherwise this rank's."""
        if self._paused_states is not None:
            return self._paused_states
        hooks = {
            key: hook.state_dict(self._runner) for key, hook in _training_state.by_key(self._runner.hooks)
        }
        hooks = map_tensors(Tensor.cpu, {key: state for key, state in hooks.items() if state})
        return [{**(self._before_fetch or self._loop_state()), "hooks": hooks}]

    def load(self, ranks: list[dict[str, Any]], progress: Progress, weights: Mapping[str, Any]) -> None:
        """Keep this rank's state, and the weights that the model has no place for yet, until `restore`."""
        runner = self._runner
        known = get_state_dict(runner.model)
        self._waiting_weights = {key: value for key, value in weights.items() if key not in known}
        if len(ranks) == runner.world_size == progress.world_size:
            self._waiting_state = _with_shared_parts(ranks[runner.rank], ranks[0])
            return
        runner.logger.warning(
            "The checkpoint has no random state for these ranks, so the resume is not exact"
        )
        self._waiting_state = {"hooks": ranks[0]["hooks"]} if ranks else {}
        if ranks and progress.world_size == runner.world_size:
            places = [
                {key: data[key] for key in data.keys() & {"taken", "passes"}} for data in ranks[0]["data"]
            ]
            self._waiting_state["data"] = places

    def forget_places(self) -> None:
        """Have each loader begin a new pass."""
        self._waiting_state = {key: value for key, value in self._waiting_state.items() if key != "data"}

    def restore(self) -> None:
        """Finish what `load` began, now that hooks and cursors are ready."""
        runner, state = self._runner, self._waiting_state
        if self._waiting_weights:
            weights = get_state_dict(runner.model)
            if added := {key: value for key, value in self._waiting_weights.items() if key in weights}:
                weights.update(added)
                load_state_dict(runner.model, weights, logger=runner.logger)
                runner.logger.info(f"Restored {len(added)} more weights, now that hooks have added them")
        for key, hook in _training_state.by_key(runner.hooks):
            if key in state.get("hooks", {}):
                hook.load_state_dict(runner, state["hooks"][key])
        for cursor, place in zip(self.cursors, state.get("data", ()), strict=False):
            cursor.load_state_dict(place)
        if "random" in state:
            _random_state.set_state(state["random"])
        self._waiting_state, self._waiting_weights = {}, {}

    def fetch(self, cursor: Cursor) -> Any:
        """The next batch. SIGTERM stops a run here, in the state that it had before it asked."""
        before = self._loop_state()
        batch, has_failed = None, False
        try:
            batch = next(cursor)
        except Exception as error:
            # Workers that the signal has killed show as many errors, from a broken pipe to an end of file.
            if isinstance(error, StopIteration) or not self.termination.requested:
                raise
            has_failed = True
        self._before_fetch = before
        self.termination.arm()
        # Ranks may have unequal numbers of validation batches, so they cannot meet at each.
        may_stop = self._runner.mode == "train" or self._runner.world_size == 1 or has_failed
        if may_stop and self.termination.agreed():
            with self.paused():
                self._save_for_termination()
            if self._runner.world_size > 1:
                dist.barrier()  # A launcher may kill every rank as soon as one has left.
            self.termination.leave()
        return batch

    def batch_used(self) -> None:
        self._before_fetch = None

    @contextmanager
    def paused(self, all_ranks: bool = True, interruptible: bool = False) -> Iterator[None]:
        """See `BaseRunner.paused`."""
        outer = self._paused_states
        if outer is None:
            self._tell_hooks("before_pause")
        states = self.rank_states()
        if all_ranks and outer is None and self._runner.world_size > 1:
            gathered: list[Any] = [None] * self._runner.world_size
            dist.gather_object(states[0], gathered if self._runner.rank == 0 else None)
            states = gathered if self._runner.rank == 0 else states
        self._paused_states = states
        interrupts = interruptible and self._runner.rank == 0  # The others fail once it has left.
        try:
            with _random_state.preserved(), self.termination.interrupting() if interrupts else nullcontext():
                yield
        except BaseException:
            if not (interrupts and self.termination.requested):
                raise
            self._save_for_termination()
            self.termination.leave()
        finally:
            self._paused_states = outer
            if outer is None:
                self._tell_hooks("after_pause")

    def _loop_state(self) -> dict[str, Any]:
        return {"random": _random_state.get_state(), "data": [cursor.state_dict() for cursor in self.cursors]}

    def _tell_hooks(self, event: str) -> None:
        """Not through `call_hook`, since the stage in progress decides what a checkpoint counts as done."""
        for hook in self._runner.hooks:
            getattr(hook, event)(self._runner)

    def _save_for_termination(self) -> None:
        runner = self._runner
        hook = next((hook for hook in runner.hooks if isinstance(hook, CheckpointHook)), None)
        folder, filename = hook.out_dir if hook else runner.work_dir, f"iter_{runner._progress().iter}.pth"
        if runner.rank != 0 or folder is None:
            return
        if hook:
            hook._save_as(runner, filename, save_optimizer=True)
        else:
            runner.save_checkpoint(folder, filename_tmpl=filename)
        runner.logger.warning(f"Stopped by SIGTERM; resume from {filename} in {folder}")


def _with_shared_parts(own: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """A rank's state, with rank 0's entries where a hook has left `AS_ON_RANK_0`."""

    def filled(key: str, state: dict[str, Any]) -> dict[str, Any]:
        shared = [name for name, value in state.items() if isinstance(value, str) and value == AS_ON_RANK_0]
        return state | {name: first["hooks"][key][name] for name in shared}

    return own | {"hooks": {key: filled(key, state) for key, state in own["hooks"].items()}}
