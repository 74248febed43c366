"""mmdet and mmpose learn drawn figures through their own scripts, and show what they have learnt."""

import json
import os
import re
import runpy
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from small_config import RECIPES, mim_folder
from sweeps.figures import write_figures

import mmfoundation
from mmfoundation.checkpoint import read_state_dict

STEPS = 30
SMALLER = {
    "mmdet": {"data.samples_per_gpu": 2, "model.roi_head.bbox_head.fc_out_channels": 256},
    "mmpose": {"data.samples_per_gpu": 4},
}


class Run:
    def __init__(self, repo, folder):
        self.repo, self.folder, self.config = repo, folder, str(folder / "small.py")
        self.annotations = write_figures(folder)
        cfg = RECIPES[repo](self.annotations, STEPS)
        cfg.merge_from_dict(SMALLER[repo] | {"checkpoint_config.interval": STEPS - 2})
        cfg.dump(self.config)
        self.script("train", "--work-dir", folder / "whole", "--seed=0")
        self.weights = str(folder / f"whole/epoch_{STEPS}.pth")

    def script(self, name, *args):
        """Run it in this process, since importing a repo takes as long as these runs."""
        with mock.patch("sys.argv", self._command(name, args)), mock.patch.dict(os.environ):
            runpy.run_path(sys.argv[0], run_name="__main__")

    def launch_two(self, launcher, name, *args):
        command = [sys.executable, "-m", launcher, "--standalone", "--nproc-per-node=2"]
        command += self._command(name, ["--launcher=pytorch", *args])
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    def _command(self, name, args):
        return [str(mim_folder(self.repo) / f"tools/{name}.py"), self.config, *map(str, args)]

    def log(self, work_dir):
        (file,) = (self.folder / work_dir).glob("*.log.json")
        return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return Run("mmdet", tmp_path_factory.mktemp("mmdet"))


@pytest.fixture(scope="module")
def poser(tmp_path_factory):
    return Run("mmpose", tmp_path_factory.mktemp("mmpose"))


def test_the_detector_learns_and_its_test_script_agrees(detector):
    score = detector.log("whole")[-1]["bbox_mAP"]
    assert score > 0.5
    folder = detector.folder / "tested"
    detector.script("test", detector.weights, "--eval=bbox", "--work-dir", folder, "--show-dir", folder)
    assert mmfoundation.load(next(folder.glob("eval_*.json")))["metric"]["bbox_mAP"] == pytest.approx(score)
    assert {file.name for file in folder.glob("*.jpg")} == {"1.jpg", "2.jpg"}


def test_the_pose_model_learns_and_two_processes_score_it_the_same(poser):
    score = poser.log("whole")[-1]["AP"]
    assert score > 0.5
    # The launcher of the repos' own dist_test.sh, which passes --local-rank.
    printed = poser.launch_two("torch.distributed.launch", "test", poser.weights, "--eval=mAP")
    assert float(re.search(r"^AP: (.+)", printed, re.MULTILINE)[1]) == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("model", ["detector", "poser"])
def test_a_resumed_run_ends_with_the_same_weights(request, model):
    run = request.getfixturevalue(model)
    earlier = run.folder / f"whole/epoch_{STEPS - 2}.pth"
    run.script("train", "--work-dir", run.folder / "resumed", "--resume-from", earlier, "--seed=0")
    assert {line["epoch"] for line in run.log("resumed") if "loss" in line} == {STEPS - 1, STEPS}
    resumed = read_state_dict(run.folder / f"resumed/epoch_{STEPS}.pth")
    torch.testing.assert_close(resumed, read_state_dict(run.weights), rtol=0, atol=0)


def test_two_processes_train_and_evaluate(detector):
    options = [f"load_from={detector.weights}", "runner.max_epochs=2", "evaluation.interval=2"]
    options += ["data.samples_per_gpu=1", "optimizer.lr=1e-5"]
    detector.launch_two("torch.distributed.run", "train", "--work-dir=two", "--cfg-options", *options)
    assert detector.log("two")[-1]["bbox_mAP_50"] > 0.6


def first_figure(run):
    return json.loads(run.annotations.read_text())["annotations"][0]


def changed_pixels(run):
    before, after = (mmfoundation.imread(run.folder / name) for name in ("1.jpg", "drawn.png"))
    return abs(after.astype(int) - before).max(2) > 40


def test_the_detector_infers_and_draws(detector):
    from mmdet.apis import inference_detector, init_detector

    model, image = init_detector(detector.config, detector.weights), str(detector.folder / "1.jpg")
    result = inference_detector(model, image)
    left, top, width, height = first_figure(detector)["bbox"]
    assert abs(result[0][:2, :4] - [left, top, left + width, top + height]).max(1).min() < 12
    model.show_result(image, result, out_file=str(detector.folder / "drawn.png"))
    assert 0.02 < changed_pixels(detector).mean() < 0.5


def test_the_pose_model_infers_and_draws(poser):
    from mmpose.apis import inference_top_down_pose_model, init_pose_model, vis_pose_result
    from mmpose.datasets import DatasetInfo

    model, image = init_pose_model(poser.config, poser.weights), str(poser.folder / "1.jpg")
    figure, info = first_figure(poser), DatasetInfo(model.cfg.dataset_info)
    poses, _ = inference_top_down_pose_model(model, image, [dict(bbox=figure["bbox"])], dataset_info=info)
    errors = abs(poses[0]["keypoints"] - np.reshape(figure["keypoints"], (-1, 3)))[:, :2]
    assert np.median(errors) < 4
    vis_pose_result(
        model, image, poses, dataset_info=info, kpt_score_thr=0, out_file=str(poser.folder / "drawn.png")
    )
    assert 0.02 < changed_pixels(poser).mean() < 0.5
