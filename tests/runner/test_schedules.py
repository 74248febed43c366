"""The sample is what mmcv 1.7.2's runner set for the second group of `optimizer()`, in 4 epochs of 5."""

import json
from pathlib import Path

import pytest
import torch

from mmfoundation.runner import HOOKS, EpochBasedRunner, Hook, IterBasedRunner
from mmfoundation.runner.hooks.lr_updater import CosineAnnealingLrUpdaterHook

RECORDED = json.loads((Path(__file__).parent / "samples/schedules_mmcv_1.7.2.json").read_text())


class Model(torch.nn.Linear):
    def train_step(self, batch, optimizer):
        return {}


class Watch(Hook):
    def __init__(self, read, save_at=None):
        self.read, self.save_at, self.values = read, save_at, []

    def after_train_iter(self, runner):
        self.values.append(self.read(runner))
        if runner.iter + 1 == self.save_at:
            runner.save_checkpoint(runner.work_dir, "middle.pth")


def optimizer(model):
    groups = [dict(params=[model.weight]), dict(params=[model.bias], lr=0.3, momentum=0.8)]
    return torch.optim.SGD(groups, lr=0.1, momentum=0.9)


def follow(hook, read, make=optimizer, work_dir=None, resume=False, by_iteration=False):
    model = Model(1, 1)
    if by_iteration:
        runner = IterBasedRunner(model, optimizer=make(model), max_iters=20)
    else:
        runner = EpochBasedRunner(model, optimizer=make(model), work_dir=work_dir, max_epochs=4)
    watch = Watch(read, save_at=6 if work_dir else None)
    runner.register_hook(hook if isinstance(hook, Hook) else HOOKS.build(hook))
    runner.register_hook(watch)
    if resume:
        runner.resume(work_dir / "middle.pth")
    runner.run([range(5)], [("train", 1)])
    return watch.values


def reader(hook):
    option = "momentum" if "Momentum" in hook["type"] else "lr"
    return lambda runner: runner.optimizer.param_groups[1][option]


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["hook"]["type"])
def test_values_equal_those_of_mmcv_also_after_a_resume_in_mid_epoch(case, tmp_path):
    hook, expected = case["hook"], pytest.approx(case["values"], rel=1e-13, abs=1e-17)  # cos is the system's
    values = follow(hook, reader(hook), work_dir=tmp_path)
    assert values == expected
    assert follow(hook, reader(hook), work_dir=tmp_path, resume=True) == values[6:]


def test_every_registered_schedule_is_in_the_sample():
    ours = {name for name, hook in HOOKS.module_dict.items() if hook.__module__.endswith("_updater")}
    assert ours == {case["hook"]["type"] for case in RECORDED}


def test_several_optimizers_and_adams_beta():
    def make(model):
        return dict(a=torch.optim.Adam([model.weight], 0.5), b=torch.optim.SGD([model.bias], 0.25, 0.5))

    hook = dict(type="ExpLrUpdaterHook", gamma=0.5, warmup="constant", warmup_iters=1, warmup_ratio=0.5)
    rates = follow(hook, EpochBasedRunner.current_lr, make)
    assert [rates[i] for i in (0, 1, 5)] == [dict(a=[x], b=[x / 2]) for x in (0.25, 0.5, 0.25)]

    hook = dict(type="OneCycleMomentumUpdaterHook", base_momentum=dict(a=0.25, b=[0.75]))
    betas = follow(
        hook, lambda r: (*r.optimizer["a"].param_groups[0]["betas"], r.current_momentum()["b"]), make
    )
    assert betas[5] == (0.25, 0.999, [0.75])


def test_one_cycle_equals_that_of_torch():
    oracle = torch.optim.lr_scheduler.OneCycleLR(optimizer(Model(1, 1)), 2.0, total_steps=20)
    hook = dict(type="OneCycleLrUpdaterHook", max_lr=2.0)
    for value in follow(hook, reader(hook), by_iteration=True):
        assert value == pytest.approx(oracle.get_last_lr()[1])
        oracle.optimizer.step()
        oracle.step()


def test_counting_epochs_in_a_run_without_any_is_reported(caplog):
    hook = dict(type="ExpLrUpdaterHook", gamma=0.5)
    assert set(follow(hook, reader(hook), by_iteration=True)) == {0.3}
    assert "ExpLrUpdaterHook does nothing in a run without epochs" in caplog.text


def test_a_rise_of_one_step_starts_at_the_peak():
    hook = dict(type="OneCycleLrUpdaterHook", max_lr=2.0, pct_start=0.05)
    assert follow(hook, reader(hook))[0] == 2


@pytest.mark.parametrize("by_iteration", [False, True])
def test_a_subclass_can_bring_its_own_warm_up(by_iteration):
    class Quadratic(CosineAnnealingLrUpdaterHook):
        def get_warmup_lr(self, cur_iters):
            return [lr * (cur_iters / self.warmup_iters) ** 2 for lr in self.base_lr]

        def get_lr(self, runner, base_lr):
            return base_lr * self.min_lr_ratio

    hook = Quadratic(min_lr_ratio=0.5, by_epoch=False, warmup="exp", warmup_iters=1, warmup_by_epoch=True)
    values = follow(hook, lambda runner: runner.current_lr()[0], by_iteration=by_iteration)
    assert values[:6] == pytest.approx([0, 0.004, 0.016, 0.036, 0.064, 0.05])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("FixedLr", dict(warmup="cosine"), "one of constant, linear, exp"),
        ("FixedLr", dict(warmup="linear"), "warmup_iters above 0"),
        ("FixedLr", dict(warmup="linear", warmup_iters=1, warmup_ratio=0), "warmup_ratio"),
        ("StepLr", dict(step=[11, 8]), "rising order"),
        ("CosineAnnealingLr", {}, "exactly one of min_lr and min_lr_ratio"),
        ("CosineRestartLr", dict(periods=[1, 2], min_lr=0), "needs a restart weight"),
        ("CosineRestartLr", dict(periods=[3], min_lr=0), "end before the run does"),
        ("CyclicLr", dict(cyclic_times=21), "21 cycles do not fit"),
        ("CyclicMomentum", dict(by_epoch=True), "by_epoch must be False"),
        ("OneCycleLr", dict(max_lr=[1.0]), "2 parameter groups"),
        ("OneCycleLr", dict(max_lr=1, total_steps=19), "less than the run's 20"),
        ("OneCycleMomentum", dict(anneal_strategy="cosine"), "'cos' or 'linear'"),
    ],
)
def test_a_bad_schedule_is_refused_before_the_first_step(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        follow(dict(type=f"{name}UpdaterHook", **arguments), lambda runner: pytest.fail("it took a step"))
