"""RTMDet and RTMPose learn drawn figures through their repos' scripts, and show what they have learnt."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import small_rtm_config as recipes
import torch
from mmengine import DATASETS, init_default_scope
from mmengine.utils import get_installed_path
from sweeps.figures import write_figures
from torchvision.ops import box_convert, box_iou

from mmfoundation import imread

STEPS = 100  # After 40, the score is anywhere from 0.2 to 0.6, by the order of the sums.


class Run:
    def __init__(self, repo, folder, metric, **options):
        self.repo, self.folder, self.metric, self.config = repo, folder, metric, str(folder / "small.py")
        self.annotations = write_figures(folder)
        self.figures, self.image = (
            json.loads(self.annotations.read_text())["annotations"][:2],
            folder / "1.jpg",
        )
        cfg = recipes.RECIPES[repo](self.annotations, STEPS, **options)
        cfg.default_hooks.checkpoint.interval = STEPS - 2
        cfg.dump(self.config)
        self.call("train", "whole")
        self.weights = str(folder / f"whole/epoch_{STEPS}.pth")

    def command(self, script, work_dir, *args):
        path = Path(get_installed_path(self.repo), f".mim/tools/{script}.py")
        return [str(arg) for arg in (path, self.config, *args, "--work-dir", self.folder / work_dir)]

    def call(self, *args):
        """In this process, since importing a repo takes as long as training."""
        with mock.patch("sys.argv", self.command(*args)), mock.patch.dict("os.environ"):
            runpy.run_path(sys.argv[0], run_name="__main__")

    def resume_under_torchrun(self, work_dir, processes):
        resume = ["--resume", self.folder / f"whole/epoch_{STEPS - 2}.pth", "--launcher", "pytorch"]
        launcher = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            f"--nproc-per-node={processes}",
        ]
        subprocess.run([*launcher, *self.command("train", work_dir, *resume)], check=True, timeout=900)

    def tested_score(self, work_dir, *args):
        self.call("test", work_dir, *args)
        (file,) = (self.folder / work_dir).glob("*/*.json")
        return json.loads(file.read_text())[self.metric]

    def log(self, work_dir):
        (file,) = (self.folder / work_dir).glob("*/vis_data/scalars.json")
        return [json.loads(line) for line in file.read_text().splitlines()]

    def share_drawn(self, folder):
        (file,) = folder.rglob("1*.*g")
        return (abs(imread(file).astype(int) - imread(self.image)).max(2) > 60).mean()


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return Run("mmdet", tmp_path_factory.mktemp("det"), "coco/bbox_mAP_50", size=(96, 64))


@pytest.fixture(scope="module")
def poser(tmp_path_factory):
    return Run("mmpose", tmp_path_factory.mktemp("pose"), "coco/AP .5")


@pytest.mark.parametrize("name", ["detector", "poser"])
def test_it_learns_and_the_test_script_agrees_and_draws(name, request):
    run = request.getfixturevalue(name)
    score = run.log("whole")[-1][run.metric]
    assert score > 0.6
    assert run.tested_score("tested", run.weights, "--show-dir", run.folder / "tested/shown") == score
    assert any(imread(picture).std() > 10 for picture in (run.folder / "tested/shown").rglob("*.*g"))


def test_resuming_under_torchrun_on_the_cpu(poser):
    """mmpose's script joins the process group before anything has imported mmcv."""
    poser.resume_under_torchrun("resumed", processes=1)
    whole, resumed = poser.log("whole"), poser.log("resumed")
    assert [line["epoch"] for line in resumed if "loss" in line] == [STEPS - 1, STEPS]
    assert resumed[-2]["loss"] == pytest.approx(whole[-2]["loss"], rel=1e-3)  # a mean over restored history
    assert resumed[-1][poser.metric] == pytest.approx(whole[-1][poser.metric])


def test_two_processes_train_and_score_as_one_would(detector):
    detector.resume_under_torchrun("two", processes=2)
    score = detector.log("two")[-1][detector.metric]
    assert score > 0.5
    assert detector.tested_score("one", detector.folder / f"two/epoch_{STEPS}.pth") == score


def test_the_detection_inferencer(detector, tmp_path):
    from mmdet.apis import DetInferencer

    (found,) = DetInferencer(detector.config, detector.weights)(str(detector.image), out_dir=tmp_path)[
        "predictions"
    ]
    figures = box_convert(torch.tensor([figure["bbox"] for figure in detector.figures]), "xywh", "xyxy")
    assert box_iou(torch.tensor(found["bboxes"][:3]), figures).max() > 0.5
    assert 0.02 < detector.share_drawn(tmp_path) < 0.6


def test_the_pose_inferencer_with_that_detector(detector, poser, tmp_path):
    from mmpose.apis import MMPoseInferencer

    inferencer = MMPoseInferencer(
        poser.config, poser.weights, det_model=detector.config, det_weights=detector.weights, det_cat_ids=[0]
    )
    (people,) = next(inferencer(str(poser.image), vis_out_dir=str(tmp_path), kpt_thr=0))["predictions"]
    expected = np.reshape([figure["keypoints"] for figure in poser.figures], (2, 1, 17, 3))[..., :2]
    assert np.median(abs(expected - [person["keypoints"] for person in people]), axis=(2, 3)).min() < 8
    assert 0.02 < poser.share_drawn(tmp_path) < 0.6


def test_rtmposes_stock_pipeline(tmp_path):
    data = recipes.stock_config(*recipes.RTMPOSE).train_dataloader.dataset
    data.update(data_root=None, ann_file=str(write_figures(tmp_path)), data_prefix=dict(img=f"{tmp_path}/"))
    init_default_scope("mmpose")
    dataset = DATASETS.build(data)
    assert dataset[0]["inputs"].shape == (3, 256, 192)

    # albumentations 2 would ignore the arguments that make its one hole 20 to 40% of each side.
    (augment,) = (step for step in dataset.pipeline.transforms if type(step).__name__ == "Albumentation")
    for _ in range(10):
        hole = augment(dict(img=np.full((100, 100, 3), 255, np.uint8)))["img"] == 0
        assert 0.039 < hole.mean() < 0.161
