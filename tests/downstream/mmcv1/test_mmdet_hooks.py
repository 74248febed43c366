"""The hooks that mmdet derives from ours, and the log analysers of mmdet and mmpose."""

import json
import math
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import mmcv
import mmdet
import mmpose
import numpy as np
import pytest
import torch
from mmcv.parallel import MMDataParallel
from mmcv.runner import EpochBasedRunner
from mmdet.core import EvalHook
from mmdet.datasets import build_dataloader, build_dataset

BOX = [4, 4, 20, 20]


class Detector(torch.nn.Linear):
    def forward(self, **data):
        return [[np.array([[*BOX, 0.9]], np.float32)]]

    def train_step(self, batch, optimizer):
        return dict(loss=self.weight.sum(), log_vars=dict(loss=batch), num_samples=1)


def train(work_dir, logger=None, lr_config=None, evaluation=None):
    model = MMDataParallel(Detector(1, 1), device_ids=[-1])
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    runner = EpochBasedRunner(model, optimizer=optimizer, work_dir=work_dir, max_epochs=3)
    log_config = dict(interval=1, hooks=[dict(type="TextLoggerHook"), *([logger] if logger else [])])
    runner.register_training_hooks(lr_config, {}, dict(interval=1), log_config)
    if evaluation:
        runner.register_hook(evaluation, "LOW")
    runner.run([range(4)], [("train", 1)])
    return next(work_dir.glob("*.log.json"))


def test_the_schedule_of_yolox(tmp_path):
    warmup = dict(warmup="exp", warmup_by_epoch=True, warmup_iters=1, warmup_ratio=1)
    log = train(
        tmp_path,
        lr_config=dict(policy="YOLOX", by_epoch=False, num_last_epochs=1, min_lr_ratio=0.2, **warmup),
    )
    rates = [json.loads(line)["lr"] for line in log.read_text().splitlines()[1:]]
    falling = [0.6 + 0.4 * math.cos(math.pi * step / 4) for step in (1, 2, 3, 4)]
    assert rates == pytest.approx([1 / 16, 4 / 16, 9 / 16, 1, *falling, *[0.2] * 4], rel=1e-4)


@pytest.mark.parametrize(("repo", "folder"), [(mmdet, "analysis_tools"), (mmpose, "analysis")])
def test_the_log_analysers_read_the_json_log(repo, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "seaborn", SimpleNamespace())  # It only styles their plots.
    tool = runpy.run_path(str(Path(repo.__file__).parent / ".mim/tools" / folder / "analyze_logs.py"))
    log = train(tmp_path)
    (epochs,) = tool["load_json_logs"]([log])
    assert {epoch: figures["loss"] for epoch, figures in epochs.items()} == {
        n: [0, 1, 2, 3] for n in (1, 2, 3)
    }
    tool["cal_train_time"]([epochs], SimpleNamespace(json_logs=[log], include_outliers=False))
    assert "average iter time" in capsys.readouterr().out


def one_image(folder):
    mmcv.imwrite(np.zeros((32, 32, 3), np.uint8), folder / "a.png")
    box = dict(id=1, image_id=1, category_id=1, bbox=[4, 4, 16, 16], area=256, iscrowd=0)
    box["segmentation"] = [[4, 4, 20, 4, 20, 20]]
    images = [dict(id=1, file_name="a.png", width=32, height=32)]
    mmcv.dump(
        dict(info={}, images=images, annotations=[box], categories=[dict(id=1, name="a")]), folder / "a.json"
    )
    pipeline = [dict(type="LoadImageFromFile"), dict(type="Collect", keys=["img"], meta_keys=["filename"])]
    files = dict(ann_file=str(folder / "a.json"), img_prefix=str(folder))
    dataset = build_dataset(
        dict(type="CocoDataset", classes=["a"], pipeline=pipeline, test_mode=True, **files)
    )
    return build_dataloader(dataset, 1, 0, dist=False, shuffle=False)


def test_the_wandb_hook_of_mmdet_logs_scores_checkpoints_and_predictions(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("", "CACHE_", "CONFIG_", "DATA_"):
        monkeypatch.setenv(f"WANDB_{kind}DIR", str(tmp_path))
    import wandb

    hook = dict(type="MMDetWandbHook", log_checkpoint=True, log_checkpoint_metadata=True, num_eval_images=1)
    try:
        train(tmp_path, hook, evaluation=EvalHook(one_image(tmp_path), metric="bbox"))
    finally:
        wandb.teardown()
    stored = next(tmp_path.glob("wandb/offline-*/*.wandb")).read_bytes()
    for name in (b"train/loss", b"val/bbox_mAP", b"epoch_3.pth", b"eval_data.table.json"):
        assert name in stored
