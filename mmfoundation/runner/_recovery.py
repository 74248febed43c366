"""Take a run's state where it can be interrupted, and put that state back into a later run."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, Protocol

import torch.distributed as dist
from torch import Tensor

from mmfoundation.checkpoint import _random_state, get_state_dict, load_state_dict
from mmfoundation.parallel.nested import map_tensors
from mmfoundation.parallel.transfer import device_of
from mmfoundation.runner import _training_state
from mmfoundation.runner._cursor import Cursor
from mmfoundation.runner._termination import Termination
from mmfoundation.runner._training_state import Progress
from mmfoundation.runner.hooks import CheckpointHook, Hook, RunnerLike
from mmfoundation.runner.hooks.hook import AS_ON_RANK_0

__all__ = ["Recovery"]


class _Runner(RunnerLike, Protocol):
    _shards: Any

    def _progress(self) -> Progress: ...


class Recovery:
    """Looks after all that `runner` needs for an exact resume, other than weights, optimizer and counters."""

    def __init__(self, runner: _Runner) -> None:
        self.cursors: list[Cursor] = []
        self.termination = Termination()
        # In a cycle, loaders would be left to the collector, under which each worker takes seconds to stop.
        self._runner: _Runner = weakref.proxy(runner)
        self._before_fetch: dict[str, Any] | None = None
        self._hooks_seen = -1
        self._may_save_before_steps = False
        self._paused_states: list[dict[str, Any]] | None = None
        self._waiting_state: dict[str, Any] = {}
        self._waiting_weights: dict[str, Any] = {}

    @property
    def is_paused(self) -> bool:
        return self._paused_states is not None

    def rank_states(self) -> list[dict[str, Any]]:
        """The states of all ranks if they are paused together, and otherwise this rank's."""
        if self._paused_states is not None:
            return self._paused_states
        hooks = {
            key: hook.state_dict(self._runner) for key, hook in _training_state.by_key(self._runner.hooks)
        }
        own = {
            "hooks": {key: state for key, state in hooks.items() if state},
            "attributes": _training_state.attributes_of(self._runner.model),
        }
        return [(self._before_fetch or self._loop_state()) | map_tensors(Tensor.cpu, own)]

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
        self._waiting_state = {
            key: rank[key] for rank in ranks[:1] for key in rank.keys() - {"random", "data"}
        }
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
        _training_state.set_attributes(runner.model, state.get("attributes", {}))
        for cursor, place in zip(self.cursors, state.get("data", ()), strict=False):
            cursor.load_state_dict(place)
        if "random" in state:
            _random_state.set_state(state["random"], device_of(runner.model))
        self._waiting_state, self._waiting_weights, self._hooks_seen = {}, {}, -1

    def fetch(self, cursor: Cursor) -> Any:
        """The next batch, unless SIGTERM stops the run here."""
        if self.termination.is_due(self._runner.mode == "train"):
            self._stop()
        before = self._loop_state() if self._needs_state_before_fetch() else None
        try:
            batch = next(cursor)
        except Exception as error:
            # Workers that the signal has killed show as many errors, from a broken pipe to an end of file.
            if isinstance(error, StopIteration) or not self.termination.requested:
                raise
            cursor.abandon_fetch()
            if self._runner.world_size == 1:
                self._stop()
            batch = next(cursor)  # The other ranks have begun this step.
        self._before_fetch = before
        self.termination.arm()
        return batch

    def batch_used(self) -> None:
        self._before_fetch = None

    @contextmanager
    def paused(self, all_ranks: bool = True, interruptible: bool = False) -> Iterator[None]:
        """See `BaseRunner.paused`."""
        runner, outer = self._runner, self._paused_states
        if outer is None:
            self._tell_hooks("before_pause")
        states = self.rank_states()
        with ExitStack() as pause:
            if outer is None:
                pause.callback(self._tell_hooks, "after_pause")
                if runner._shards:
                    pause.enter_context(runner._shards.gathered())
                if (all_ranks or runner._shards) and runner.world_size > 1:
                    gathered: list[Any] = [None] * runner.world_size
                    dist.gather_object(states[0], gathered if runner.rank == 0 else None)
                    states = gathered if runner.rank == 0 else states
            self._paused_states = states
            pause.callback(setattr, self, "_paused_states", outer)
            # The other ranks fail once rank 0 has left.
            with self._interruptible(interruptible and runner.rank == 0), _random_state.preserved():
                yield

    @contextmanager
    def _interruptible(self, is_allowed: bool) -> Iterator[None]:
        if not is_allowed:
            yield
            return
        try:
            with self.termination.interrupting():
                yield
        except BaseException:
            if not self.termination.requested:
                raise
            self._save_for_termination()
            self.termination.leave()

    def _needs_state_before_fetch(self) -> bool:
        """Whether a hook might save between a fetch and its step. Ours do so only before a run's first step.

        Reading the random state takes longer than all else that the runner does in a step.
        """
        hooks = self._runner.hooks
        if len(hooks) == self._hooks_seen:
            return self._may_save_before_steps
        self._hooks_seen, self._may_save_before_steps = len(hooks), any(map(_is_foreign_before_steps, hooks))
        return True

    def _loop_state(self) -> dict[str, Any]:
        random = _random_state.get_state(device_of(self._runner.model))
        return {"random": random, "data": [cursor.state_dict() for cursor in self.cursors]}

    def _stop(self) -> NoReturn:
        with self.paused():
            self._save_for_termination()
        if self._runner.world_size > 1:
            dist.barrier()  # A launcher may kill every rank as soon as one has left.
        self.termination.leave()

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


def _is_foreign_before_steps(hook: Hook) -> bool:
    methods = hook.before_iter, hook.before_train_iter, hook.before_val_iter
    return not all(getattr(each, "__module__", "").startswith("mmfoundation.runner.") for each in methods)


def _with_shared_parts(own: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """A rank's state, with rank 0's entries where a hook has left `AS_ON_RANK_0`."""

    def filled(key: str, state: dict[str, Any]) -> dict[str, Any]:
        shared = [name for name, value in state.items() if isinstance(value, str) and value == AS_ON_RANK_0]
        return state | {name: first["hooks"][key][name] for name in shared}

    return own | {"hooks": {key: filled(key, state) for key, state in own["hooks"].items()}}
