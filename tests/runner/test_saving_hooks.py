"""Checkpoints, evaluation and EMA."""

import os

import fsspec
import numpy as np
import pytest
import torch
from toy_job import assert_same_bits, make_loader, make_runner, train

from mmfoundation.runner import ClosureHook, EvalHook


@pytest.mark.parametrize(
    ("length", "options", "kept"),
    [
        (dict(max_epochs=3), dict(interval=2), ["epoch_2", "epoch_3"]),
        (dict(max_epochs=3), dict(interval=2, save_last=False), ["epoch_2"]),
        (dict(max_epochs=2), dict(interval=3, by_epoch=False), ["iter_3", "iter_6", "iter_8"]),
        (dict(max_iters=7), dict(interval=2, max_keep_ckpts=2), ["iter_6", "iter_7"]),
        (dict(max_iters=3), dict(interval=1, max_keep_ckpts=1, filename_tmpl="only.pth"), ["only"]),
    ],
)
def test_which_checkpoints_are_kept(tmp_path, length, options, kept):
    train(tmp_path, length, **options)
    assert sorted(os.listdir(tmp_path)) == sorted(f"{name}.pth" for name in [*kept, "latest"])
    assert os.readlink(tmp_path / "latest.pth") == f"{kept[-1]}.pth"


def test_checkpoints_on_other_storage(tmp_path):
    length, root = dict(max_epochs=2), f"memory://{tmp_path.name}"
    unbroken = train(tmp_path / "job", length, interval=1, out_dir=root, meta=dict(note="kept"))
    assert sorted(map(os.path.basename, fsspec.filesystem("memory").find(root))) == [
        "epoch_1.pth",
        "epoch_2.pth",
    ]
    assert_same_bits(train(tmp_path, length, f"{root}/job/epoch_1.pth"), unbroken)


def test_a_copy_does_not_go_through_an_old_link(tmp_path, monkeypatch):
    train(tmp_path, dict(max_epochs=1))
    monkeypatch.setattr(os, "symlink", lambda *_: os.link("no such", "file"))
    train(tmp_path, dict(max_epochs=2), tmp_path / "latest.pth")
    assert [torch.load(tmp_path / name)["meta"]["epoch"] for name in ("epoch_1.pth", "latest.pth")] == [1, 2]


def scripted(scores, key="acc", **options):
    loader, scores = make_loader(), iter(scores)
    loader.dataset.evaluate = lambda results, logger: {key: np.float64(next(scores))}
    return EvalHook(loader, **options)


@pytest.mark.parametrize(
    ("key", "options", "best"),
    [
        ("acc", dict(save_best="acc"), "best_acc_epoch_2.pth"),
        ("val/loss", dict(save_best="auto"), "best_val_loss_epoch_3.pth"),
        ("bbox_mAP", dict(save_best="bbox_mAP", rule="less"), "best_bbox_mAP_epoch_3.pth"),
        ("top_loss", dict(save_best="top_loss", less_keys="top_loss"), "best_top_loss_epoch_3.pth"),
    ],
)
def test_only_the_best_is_kept(tmp_path, key, options, best):
    train(tmp_path, dict(max_epochs=5), hooks=[scripted([0.5, 0.7, 0.0, float("nan"), 0.6], key, **options)])
    assert [path.name for path in tmp_path.glob("best*")] == [best]


def test_the_best_survives_a_resume(tmp_path):
    train(tmp_path, dict(max_epochs=2), hooks=[scripted([0.5, 0.1], save_best="acc")])
    train(tmp_path, dict(max_epochs=3), tmp_path / "latest.pth", hooks=[scripted([0.4], save_best="acc")])
    train(
        tmp_path / "b", dict(max_epochs=4), tmp_path / "latest.pth", hooks=[scripted([0.6], save_best="acc")]
    )
    assert [path.name for path in sorted(tmp_path.rglob("best*"))] == [
        "best_acc_epoch_4.pth",
        "best_acc_epoch_1.pth",
    ]


@pytest.mark.parametrize(
    ("options", "after"),
    [
        (dict(interval=2), [8, 16]),
        (dict(start=3, interval=2), [12, 20]),
        (dict(start=0), [0, 4, 8, 12, 16, 20]),
        (dict(by_epoch=False, interval=9), [8, 17]),
    ],
)
def test_when_it_evaluates(tmp_path, options, after):
    runner, iters, modes = make_runner(tmp_path, dict(max_epochs=5)), [], set()

    def infer(model, loader):
        model.eval()
        iters.append(runner.iter)
        return [(0, 0.0)]

    runner.register_hook(EvalHook(make_loader(), test_fn=infer, **options))
    runner.register_hook(ClosureHook("before_train_iter", lambda runner: modes.add(runner.model.training)))
    runner.run([make_loader()], [("train", 1)])
    assert (iters, modes) == (after, {True})


def test_evaluating_does_not_change_the_training(tmp_path):
    length = dict(max_epochs=2)
    assert_same_bits(train(tmp_path, length, hooks=[EvalHook(make_loader())]), train(tmp_path, length))


def test_metrics_that_cannot_choose_a_best(tmp_path):
    with pytest.raises(ValueError, match="greater or a lesser 'fid'"):
        scripted([], save_best="fid")
    with pytest.raises(KeyError, match=r"'mAP', but the metrics are \['acc'\]"):
        train(tmp_path, dict(max_epochs=1), hooks=[scripted([1], save_best="mAP")])


def test_ema_follows_its_formula_and_is_what_is_saved(tmp_path):
    history = []
    note = [
        ClosureHook(stage, lambda runner: history.append(runner.model.layers[0].bias.detach().clone()))
        for stage in ("before_run", "after_train_iter")
    ]
    ema = dict(type="EMAHook", momentum=0.7, interval=2, warm_up=4, priority=49)
    train(tmp_path, dict(max_epochs=2), hooks=[ema, *note])
    average = history[0]
    for step in range(0, 8, 2):
        average = average.lerp(history[step + 1], min(0.49, (1 + step) / (4 + step)))
    saved = torch.load(tmp_path / "latest.pth")["state_dict"]
    torch.testing.assert_close([saved["layers.0.bias"], saved["ema_layers_0_bias"]], [average, history[-1]])
