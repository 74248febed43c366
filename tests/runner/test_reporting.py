"""What a run logs, keeps as its best and says on resuming. The expected values are worked out by hand."""

import contextlib
import json
import logging

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from mmfoundation.runner import EMAHook, EpochBasedRunner, EvalHook, IterBasedRunner

TRAIN = [("train", 1)]


class Rising(nn.Module):
    """Each step adds the rate to its one weight. Its logged loss is 2 in training and 70 in validation."""

    def __init__(self):
        super().__init__()
        self.level, self.rates, self.validated = nn.Parameter(torch.zeros(())), [], []

    def train_step(self, batch, optimizer):
        self.rates.append(optimizer.param_groups[0]["lr"])
        return dict(loss=-self.level, log_vars=dict(loss=2.0), num_samples=1)

    def val_step(self, batch):
        self.validated.append(self.level.item())
        return dict(log_vars=dict(loss=70.0), num_samples=1)


class Judge(list):
    def __init__(self, metric="acc", scores=()):
        super().__init__([0])
        self.metric, self.scores, self.levels = metric, iter(scores), []

    def evaluate(self, level, logger):
        self.levels.append(level)
        return {self.metric: next(self.scores, 0.0)}

    def hook(self, **options):
        return EvalHook(DataLoader(self), test_fn=lambda model, _: model.level.item(), **options)


def job(folder, *hooks, optimizer=torch.optim.SGD, lr=1.0, policy=None, log_every=1, save_every=1, **length):
    model, kind = Rising(), IterBasedRunner if "max_iters" in length else EpochBasedRunner
    runner = kind(model, None, optimizer(model.parameters(), lr), folder, logging.getLogger("job"), **length)
    logs = dict(interval=log_every, hooks=[dict(type="TextLoggerHook")])
    runner.register_training_hooks(policy or dict(policy="fixed"), {}, dict(interval=save_every), logs)
    for hook in hooks:
        runner.register_hook(hook, "LOW" if isinstance(hook, EvalHook) else 49)
    return runner


def run(runner, batches=1, resume=None):
    if resume:
        runner.resume(resume)
    runner.run([DataLoader(range(batches))], TRAIN)
    return runner


def records(folder, mode, key):
    rows = [json.loads(line) for file in folder.glob("*.log.json") for line in file.read_text().splitlines()]
    return [(row["iter"], row[key]) for row in rows if row.get("mode") == mode and key in row]


def bests(folder):
    return sorted(file.stem for file in folder.glob("best_*"))


@pytest.mark.parametrize(
    ("metric", "rule"),
    [("heatmap_loss", "less"), ("Heatmap_Error", "less"), ("bbox_mAP", "greater"), ("map", "greater")],
)
def test_the_rule_follows_from_the_name(metric, rule):
    assert Judge().hook(save_best=metric).rule == rule


@pytest.mark.parametrize("metric", ["top1_error", "loss_acc", "heatmap_mse"])
def test_a_name_that_points_both_ways_or_neither_needs_a_rule(metric):
    with pytest.raises(ValueError, match="Give rule="):
        Judge().hook(save_best=metric)


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("save_best", ["acc", "auto"])
@pytest.mark.parametrize("unit", ["epoch", "iter"])
def test_a_resume_knows_the_score_of_the_step_that_was_saved(tmp_path, unit, save_best, elsewhere):
    def scored(folder, length, scores):
        hook = Judge(scores=scores).hook(save_best=save_best, by_epoch=unit == "epoch")
        return job(folder, hook, **{f"max_{unit}s": length})

    first, second = tmp_path, tmp_path / "other" if elsewhere else tmp_path
    run(scored(first, 2, [0.3, 0.8]))
    run(scored(second, 3, [0.6]), resume=first / "latest.pth")
    assert bests(first) == [f"best_acc_{unit}_2"]
    assert bests(tmp_path / "other") == []


def test_the_best_by_another_metric_neither_counts_nor_goes(tmp_path):
    run(job(tmp_path, Judge("acc", [90, 60]).hook(save_best="acc"), max_epochs=2))
    run(
        job(tmp_path, Judge("mIoU", [0.4]).hook(save_best="mIoU"), max_epochs=3),
        resume=tmp_path / "latest.pth",
    )
    assert bests(tmp_path) == ["best_acc_epoch_1", "best_mIoU_epoch_3"]


@pytest.mark.parametrize("batches", [2, 8])
@pytest.mark.parametrize("is_foreign", [False, True])
def test_another_batch_size_goes_on_at_the_same_point_of_the_schedule(tmp_path, batches, is_foreign):
    policy = dict(policy="LinearAnnealing", min_lr=0, by_epoch=False)
    run(job(tmp_path, policy=policy, max_epochs=2), batches=4)
    if is_foreign:
        saved = torch.load(tmp_path / "epoch_1.pth")
        torch.save({key: saved[key] for key in saved.keys() - {"training_state"}}, tmp_path / "epoch_1.pth")
    runner = run(job(tmp_path, policy=policy, max_epochs=2), batches, resume=tmp_path / "epoch_1.pth")
    assert runner.model.rates == pytest.approx([0.5 - step / batches / 2 for step in range(batches)])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (dict(lr=0.25), "lr is 0.25, but the checkpoint's 1.0"),
        (dict(optimizer=torch.optim.Adam), "is Adam, but the checkpoint's is SGD"),
        ({}, ""),
    ],
)
def test_a_config_that_differs_from_the_checkpoint_is_told(tmp_path, caplog, change, said):
    run(job(tmp_path, policy=dict(policy="step", step=1), max_epochs=2))
    with caplog.at_level(logging.WARNING), contextlib.suppress(KeyError):  # torch's, for another optimizer
        job(tmp_path, max_epochs=3, **change).resume(tmp_path / "latest.pth")
    assert said in caplog.text
    assert ("config's" in caplog.text) == bool(said)


def test_a_run_in_iterations_shows_the_average_wherever_it_is_judged(tmp_path):
    judge, loaders = Judge(), [DataLoader(range(3))] * 2
    hooks = EMAHook(momentum=0.5, warm_up=1), judge.hook(by_epoch=False, interval=2)
    runner = job(tmp_path, *hooks, save_every=2, max_iters=4)
    runner.run(loaders, [("train", 2), ("val", 1)])
    averages = [1.25, 3.0625]  # Of the levels 1, 2, 3 and 4, from 0.
    assert judge.levels == runner.model.validated == averages
    assert [torch.load(tmp_path / f"iter_{n}.pth")["state_dict"]["level"] for n in (2, 4)] == averages


def test_validation_between_iterations_has_its_own_figures(tmp_path):
    job(tmp_path, log_every=3, max_iters=6).run([DataLoader(range(4))] * 2, [("train", 2), ("val", 2)])
    assert records(tmp_path, "train", "loss") == [(3, 2), (6, 2)]
    assert records(tmp_path, "val", "loss") == [(2, 70), (4, 70), (6, 70)]


@pytest.mark.parametrize(("batches", "logged"), [(3, [3, 3]), (7, [5, 5])])
def test_an_epoch_shorter_than_the_interval_is_logged_at_its_end(tmp_path, batches, logged):
    run(job(tmp_path, log_every=5, max_epochs=2), batches)
    assert records(tmp_path, "train", "loss") == [(step, 2) for step in logged]


@pytest.mark.parametrize("unit", ["epoch", "iter"])
def test_an_opening_evaluation_is_logged(tmp_path, unit):
    hook = Judge(scores=[0.7, 0.2, 0.4]).hook(start=0, by_epoch=unit == "epoch")
    run(job(tmp_path, hook, **{f"max_{unit}s": 2}))
    assert [score for _, score in records(tmp_path, "val", "acc")] == [0.7, 0.2, 0.4]
    assert len(records(tmp_path, "train", "loss")) == 2
