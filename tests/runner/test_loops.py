import pytest
import torch
from torch import nn
from toy_job import QUIET, Net

from mmfoundation.runner import (
    HOOKS,
    RUNNER_BUILDERS,
    ClosureHook,
    DefaultRunnerConstructor,
    EpochBasedRunner,
    Hook,
    IterBasedRunner,
    LogBuffer,
    Priority,
    build_runner,
    get_priority,
)


class Echo(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = []

    def train_step(self, batch, *optimizer, **kwargs):
        self.calls.append((batch, self.training, torch.is_grad_enabled(), len(optimizer), kwargs))
        return {}

    val_step = train_step


def trace(runner, loaders, workflow):
    calls = []
    for stage in Hook.stages:

        def note(runner, stage=stage):
            calls.append(
                f"{stage} {runner.epoch} {runner.iter}" + f" {runner.inner_iter}" * ("iter" in stage)
            )

        runner.register_hook(ClosureHook(stage, note))
    runner.run(loaders, workflow, flag=1)
    return [call for call in calls if not call.startswith(("before_train_iter", "before_val_iter"))]


def test_the_epoch_runners_stages():
    runner = EpochBasedRunner(Echo(), logger=QUIET, max_epochs=2)
    assert trace(runner, ["ab", "v"], [("train", 3), ("val", 1)]) == [
        "before_run 0 0",
        *[
            "before_train_epoch 0 0",
            "after_train_iter 0 0 0",
            "after_train_iter 0 1 1",
            "after_train_epoch 0 2",
        ],
        *[
            "before_train_epoch 1 2",
            "after_train_iter 1 2 0",
            "after_train_iter 1 3 1",
            "after_train_epoch 1 4",
        ],
        *["before_val_epoch 2 4", "after_val_iter 2 4 0", "after_val_epoch 2 4"],
        "after_run 2 4",
    ]
    assert runner.model.calls[-2:] == [("b", True, True, 1, {"flag": 1}), ("v", False, False, 1, {})]
    assert runner.max_iters == 4


def test_the_iteration_runners_stages():
    runner = IterBasedRunner(Echo(), logger=QUIET, max_iters=4)
    assert trace(runner, ["ab", "v"], [("train", 3), ("val", 1)]) == [
        "before_run 0 0",
        *[
            "after_train_iter 0 0 0",
            "after_train_iter 0 1 1",
            "after_train_iter 0 2 2",
            "after_val_iter 0 3 0",
        ],
        *["after_train_iter 1 3 0", "after_val_iter 1 4 0"],
        "after_run 1 4",
    ]
    assert [call[0] for call in runner.model.calls] == list("abavbv")
    assert runner.model.calls[-1] == ("v", False, False, 0, {"flag": 1})


@pytest.mark.parametrize("kind", [EpochBasedRunner, IterBasedRunner])
def test_a_batch_processor_and_no_waiting(monkeypatch, kind):
    monkeypatch.setattr("time.sleep", pytest.fail)
    seen = []
    runner = kind(
        nn.Identity(), lambda model, batch, train_mode: seen.append((batch, train_mode)) or {}, logger=QUIET
    )
    runner.run(["a", "v"], [("train", 1), ("val", 1)], 2)
    assert seen == [("a", True), ("v", False)] * 2


def test_hooks_are_ordered_and_configs_left_alone():
    model = Net()
    runner = IterBasedRunner(model, optimizer=torch.optim.SGD(model.parameters(), 0.1), logger=QUIET)
    schedule, logs = dict(policy="step", step=2), dict(interval=7, hooks=[dict(type="TextLoggerHook")])
    custom = [dict(type="EMAHook", priority=49), dict(type="SyncBuffersHook")]
    runner.register_training_hooks(schedule, {}, {}, logs, dict(policy="cyclic"), custom)
    assert [type(hook).__name__.removesuffix("Hook") for hook in runner.hooks] == [
        *["StepLrUpdater", "CyclicMomentumUpdater", "Optimizer", "EMA", "Checkpoint", "SyncBuffers"],
        *["IterTimer", "TextLogger"],
    ]
    assert [hook.by_epoch for hook in runner.hooks if hasattr(hook, "by_epoch")] == [False] * 4
    assert runner.hooks[-1].interval == 7
    assert (schedule, logs["hooks"]) == (dict(policy="step", step=2), [dict(type="TextLoggerHook")])
    assert (
        "after_train_iter:\n  ABOVE_NORMAL OptimizerHook\n  49           EMAHook\n" in runner.get_hook_info()
    )


def test_triggered_stages():
    assert HOOKS.get("SyncBuffersHook")().get_triggered_stages() == ["after_train_epoch", "after_val_epoch"]


def test_rates_and_momenta_of_several_optimizers():
    model = Net()
    optimizers = dict(
        a=torch.optim.SGD(model.layers[0].parameters(), 0.1, 0.8),
        b=torch.optim.Adam(model.layers[1].parameters(), 0.2, (0.7, 0.9)),
        c=torch.optim.Adagrad(model.layers[3].parameters(), 0.3),
    )
    runner = EpochBasedRunner(model, optimizer=optimizers, logger=QUIET)
    assert runner.current_lr() == dict(a=[0.1], b=[0.2], c=[0.3])
    assert runner.current_momentum() == dict(a=[0.8], b=[0.7], c=[0])


def test_a_constructor_of_ones_own(monkeypatch):
    class Marking(DefaultRunnerConstructor):
        def __call__(self):
            return super().__call__(), "marked"

    monkeypatch.setitem(RUNNER_BUILDERS.module_dict, "Marking", Marking)
    runner, mark = build_runner(
        dict(type="IterBasedRunner", constructor="Marking", max_iters=3), dict(model=Echo())
    )
    assert (runner.max_iters, runner.model_name, mark) == (3, "Echo", "marked")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (dict(model=nn.ReLU()), TypeError, "ReLU has no train_step"),
        (dict(batch_processor=print), RuntimeError, "takes no batch_processor"),
        (dict(optimizer=dict(a="SGD")), TypeError, r"optimizer\['a'\] must be of type Optimizer, got str"),
        (dict(meta=[]), TypeError, "meta must be of type dict"),
        (dict(max_iters=1, max_epochs=1), ValueError, "not both"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        EpochBasedRunner(**{"model": Echo(), **arguments})


@pytest.mark.parametrize("kind", [EpochBasedRunner, IterBasedRunner])
@pytest.mark.parametrize(
    ("loaders", "workflow", "length", "message"),
    [
        (["a"], [("train", 1)], None, "needs max_"),
        (["a"], [("train", 1), ("val", 1)], 1, "2 phases but 1 data loaders"),
        (["a"], [("test", 1)], 1, r"got \('test', 1\)"),
        (["a"], [("val", 1)], 1, "never trains"),
        ([""], [("train", 1)], 1, "has no batches"),
    ],
)
def test_runs_that_cannot_work(kind, loaders, workflow, length, message):
    with pytest.raises(ValueError, match=message):
        kind(Echo(), logger=QUIET).run(loaders, workflow, length)


def test_priorities():
    assert [get_priority(each) for each in (7, "low", Priority.HIGH)] == [7, 70, 30]
    for wrong, error in [(101, ValueError), ("soon", KeyError), (1.5, TypeError)]:
        with pytest.raises(error, match="priority"):
            get_priority(wrong)


def test_the_log_buffer_weighs_by_samples():
    buffer = LogBuffer()
    for loss, count in [(9, 1), (1, 1), (torch.tensor(5.0), 3)]:
        buffer.update(dict(loss=loss), count)
    buffer.average(2)
    assert (buffer.output, buffer.ready) == (dict(loss=4), True)
    buffer.average()
    assert buffer.output == dict(loss=5)
