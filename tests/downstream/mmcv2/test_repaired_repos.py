"""The repairs against mmengine and its repos."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from installed_repos import check_repairs
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from mmengine.utils import get_installed_path, is_installed


def test_each_repair_matches_compiles_and_applies_once():
    check_repairs(["mmdet", "mmengine", "mmpose", "mmpretrain"])


def test_packages_are_found_without_pkg_resources():
    assert (is_installed("mmpose"), is_installed("json"), is_installed("mmnothing")) == (True, True, False)
    for package, module in ("mmpose", "mmpose"), ("json-tricks", "json_tricks"), ("json", "json"):
        assert Path(get_installed_path(package)) == Path(__import__(module).__file__).parent


def test_poses_are_drawn_in_three_dimensions():
    from mmpose.structures import PoseDataSample
    from mmpose.visualization import Pose3dLocalVisualizer

    points = InstanceData(keypoints=np.eye(3)[None] / 2, keypoint_scores=np.ones((1, 3)))
    visualizer = Pose3dLocalVisualizer(kpt_color=np.array([(255, 0, 0)] * 3), skeleton=[], link_color=[])
    image = np.zeros((200, 200, 3), np.uint8)
    drawn = visualizer.add_datasample(
        "pose", image, PoseDataSample(pred_instances=points), draw_2d=False, draw_gt=False
    )
    assert (drawn[..., 0].astype(int) - drawn[..., 2] > 100).any()


def test_a_source_checkout_that_wants_an_earlier_mmcv_2(tmp_path):
    source = Path(get_installed_path("mmdet"))
    (tmp_path / "mmdet").mkdir()
    for name in "__init__.py", "version.py":
        (tmp_path / "mmdet" / name).write_text((source / name).read_text().replace("'2.2.0'", "'2.1.0'"))
    command = [sys.executable, "-c", "import mmcv, mmdet; print(mmdet.mmcv_version[:3])"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == "(2, 0, 1)"


def test_mixed_precision_without_a_gpu_trains_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cpu")
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    cfg = dict(type="AmpOptimWrapper", loss_scale=512.0, clip_grad=dict(max_norm=2))
    with pytest.warns(UserWarning, match="float32"):
        wrapper = build_optim_wrapper(layer, dict(cfg, optimizer=dict(type="SGD", lr=0.5)))
    wrapper.update_params(layer(torch.tensor([100.0])).sum())
    assert layer.weight.item() == pytest.approx(-1)


def test_adam_takes_an_integer_among_its_betas():
    wrapper = build_optim_wrapper(torch.nn.Linear(1, 1), dict(optimizer=dict(type="Adam", betas=(0, 0.99))))
    assert wrapper.optimizer.defaults["betas"] == (0, 0.99)
