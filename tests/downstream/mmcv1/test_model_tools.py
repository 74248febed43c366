"""The Hugging Face backbone and the profiler, under the real repos."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from small_config import mim_folder
from sweeps.figures import write_figures

from mmfoundation.checkpoint import read_state_dict
from mmfoundation.cli import main
from mmfoundation.config import Config

EXAMPLE = Path(__file__).parents[3] / "docs/examples/dinov2_pose.py"
STEPS = 25


def small_config(folder, annotations, steps):
    """The example, at half its size and without augmentation, to learn one batch by heart."""
    for name in "body", "_base_":
        (folder / name).symlink_to(mim_folder("mmpose") / "configs" / name)
    cfg = Config.fromfile(shutil.copy(EXAMPLE, folder))
    for part in cfg.data.train, cfg.data.val:
        part.update(ann_file=str(annotations), img_prefix=f"{annotations.parent}/")
        part.data_cfg.update(image_size=[98, 126], heatmap_size=[28, 36], use_gt_bbox=True)
        part.pipeline = [step for step in part.pipeline if not ("Random" in step.type or "Half" in step.type)]
    cfg.data.update(
        samples_per_gpu=len(json.loads(annotations.read_text())["annotations"]), workers_per_gpu=0
    )
    cfg.model.test_cfg.flip_test = False
    cfg.optimizer.lr, cfg.optimizer.paramwise_cfg.custom_keys = 3e-3, dict(backbone=dict(lr_mult=0.1))
    cfg.lr_config = dict(policy="fixed", warmup="linear", warmup_iters=10, warmup_ratio=0.1)
    cfg.model.keypoint_head.num_deconv_filters = 64, 64
    cfg.total_epochs = cfg.evaluation.interval = cfg.checkpoint_config.interval = steps
    cfg.dump(folder / "small.py")
    return folder / "small.py"


@pytest.mark.hub
def test_mmpose_trains_a_head_on_dinov2(tmp_path):
    config = small_config(tmp_path, write_figures(tmp_path), STEPS)
    train = [sys.executable, mim_folder("mmpose") / "tools/train.py", config, "--work-dir=.", "--seed=0"]
    train += ["--cfg-options", "model.backbone.out_indices=1", "model.backbone.frozen_blocks=1"]
    done = subprocess.run(train, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    (log,) = tmp_path.glob("*.log.json")
    assert json.loads(log.read_text().splitlines()[-1])["AP .5"] > 0.6

    trained = read_state_dict(tmp_path / f"epoch_{STEPS}.pth", "backbone.blocks")
    published = read_state_dict(
        hf_hub_download("facebook/dinov2-small", "model.safetensors"), "encoder.layer"
    )
    assert torch.equal(trained["0.norm1.weight"], published["0.norm1.weight"])
    assert 0 < (trained["1.norm1.weight"] - published["1.norm1.weight"]).abs().max() < 0.05


@pytest.mark.parametrize(
    ("repo", "config", "options", "gflops"),  # as the repos' own model zoos give them
    [
        ("mmdet", "yolox/yolox_tiny_8x8_300e_coco.py", "--shape 3 64 64", 6.45 / 2 * (64 / 416) ** 2),
        ("mmpose", "topdown_heatmap/coco/res50_coco_256x192.py", "", 5.46),
    ],
)
def test_profile(capsys, repo, config, options, gflops):
    assert main(["profile", str(next(mim_folder(repo).rglob(config))), "--steps=1", *options.split()]) == 0
    printed = capsys.readouterr().out
    assert float(printed.partition("GFLOPs an image")[2].split()[0]) == pytest.approx(gflops, rel=0.02)
    assert "backbone." in printed
