"""Forks subclass runners and hooks, and lean on the attributes and private methods that mmcv's had."""

import json
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader
from toy_job import QUIET, Net, Noisy, assert_same_bits, make_loader, make_runner, train

from mmfoundation.runner import EpochBasedRunner, EvalHook, IterBasedRunner, IterLoader, TextLoggerHook


def run_with(hook, work_dir, resume=None, epochs=3):
    runner = make_runner(work_dir, dict(max_epochs=epochs), interval=1)
    runner.register_hook(hook, "VERY_LOW")
    if resume:
        runner.resume(resume)
    runner.run([make_loader()], [("train", 1)])
    return runner


class Scripted(EvalHook):
    """Scores 1, nothing, 3, and passes each on unseen, as mmtrack's hook does."""

    greater_keys = ("PCK",)

    def _do_evaluate(self, runner):
        self._save_ckpt(runner, [1, None, 3][runner.epoch])


def test_evaluation_without_save_best_has_its_attributes(tmp_path):
    hook = EvalHook(DataLoader(Noisy()), interval=9)
    assert (hook.rule, hook.key_indicator) == (None, None)
    assert EvalHook(DataLoader(Noisy()), rule="less").rule == "less"
    run_with(hook, tmp_path, epochs=1)
    assert hook.out_dir == str(tmp_path)
    assert hook.file_client.isfile(tmp_path / "epoch_1.pth")


def test_keys_on_a_subclass_add_to_the_defaults():
    class Longer(EvalHook):
        _default_less_keys = EvalHook._default_less_keys + ["NME"]  # noqa: RUF005

    cases = [(Scripted, "pck@0.2"), (Scripted, "mAP"), (Longer, "nme")]
    assert [kind(DataLoader([]), save_best=key).rule for kind, key in cases] == ["greater", "greater", "less"]


@pytest.mark.parametrize(("compare", "best"), [(None, 3), (lambda new, old: old < 0, 1)])
def test_compare_func_picks_the_best(tmp_path, compare, best):
    hook = Scripted(DataLoader([]), save_best="PCK")
    hook.compare_func = compare or hook.compare_func
    run_with(hook, tmp_path)
    assert [path.name for path in tmp_path.glob("best*")] == [f"best_PCK_epoch_{best}.pth"]


def records(hook):
    return [json.loads(line) for line in Path(hook.json_log_path).read_text().splitlines()[1:]]


def test_a_logger_can_work_out_its_own_estimate(tmp_path):
    class OwnLine(TextLoggerHook):
        def _log_info(self, log_dict, runner):
            self.time_sec_tot += 1.5 * self.interval
            means.append(self.time_sec_tot / (runner.iter - self.start_iter + 1))
            assert self._get_max_memory(runner) >= log_dict.get("memory", 0)

    means = []
    train(tmp_path, dict(max_epochs=1), interval=1)
    run_with(OwnLine(interval=2), tmp_path, resume=tmp_path / "epoch_1.pth")
    assert means == [1.5] * 4


def test_a_logger_can_override_memory_and_rounding(tmp_path, monkeypatch):
    class Coarse(TextLoggerHook):
        def log(self, runner):
            with monkeypatch.context() as patcher:
                patcher.setattr(torch.cuda, "is_available", lambda: True)
                super().log(runner)

        def _get_max_memory(self, runner):
            return 7

        def _round_float(self, items):
            return "rounded" if isinstance(items, float) else items

    run_with(hook := Coarse(interval=4), tmp_path, epochs=1)
    assert [(record["memory"], record["loss"]) for record in records(hook)] == [(7, "rounded")]


class OwnEpochs(EpochBasedRunner):
    def run(self, data_loaders, workflow):
        self.call_hook("before_run")
        while self.epoch < self._max_epochs:
            self.train(data_loaders[0])


class OwnEpoch(EpochBasedRunner):
    def train(self, data_loader):
        self.mode, self.data_loader = "train", data_loader
        self.call_hook("before_train_epoch")
        for self._inner_iter, batch in enumerate(data_loader):
            self.call_hook("before_train_iter")
            self.run_iter(batch, train_mode=True)
            self.call_hook("after_train_iter")
            self._iter += 1
        self.call_hook("after_train_epoch")
        self._epoch += 1


class OwnIters(IterBasedRunner):
    def run(self, data_loaders, workflow):
        self.call_hook("before_run")
        loader = IterLoader(data_loaders[0])
        self.call_hook("before_epoch")
        while self.iter < self._max_iters:
            self.train(loader)


@pytest.mark.parametrize(
    ("kind", "length"),
    [(OwnEpochs, dict(max_epochs=2)), (OwnEpoch, dict(max_epochs=2)), (OwnIters, dict(max_iters=6))],
)
def test_a_runner_with_a_loop_of_its_own_trains_the_same(tmp_path, kind, length):
    expected = train(tmp_path / "ours", length, interval=1)
    runner = make_runner(tmp_path / "own", length, interval=1)
    runner.__class__ = kind
    runner.run([make_loader()], [("train", 1)])
    assert_same_bits(runner.model.state_dict(), expected)
    assert (tmp_path / "own" / "latest.pth").exists()


def test_custom_hooks_go_through_register_hook_from_cfg():
    class Watching(EpochBasedRunner):
        def register_hook_from_cfg(self, hook_cfg):
            super().register_hook_from_cfg({**hook_cfg, "priority": 3})

    runner = Watching(Net(), logger=QUIET)
    runner.register_custom_hooks([dict(type="EmptyCacheHook")])
    assert [hook.priority for hook in runner.hooks] == [3]
