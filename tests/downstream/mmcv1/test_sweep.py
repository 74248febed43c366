"""A quick part of the sweep."""

import pytest
import sweep
import torch
from sweeps import find_repo
from sweeps.repo import training

POSES = "body/2d_kpt_sview_rgb_img"
STEPPED = {
    "mmdet": [
        "dcnv2/mask_rcnn_r50_fpn_mdconv_c3-c5_1x_coco.py",
        "reppoints/reppoints_moment_r50_fpn_1x_coco.py",
        "yolox/yolox_nano_8x8_300e_coco.py",
    ],
    "mmpose": [
        f"{POSES}/associative_embedding/coco/mobilenetv2_coco_512x512.py",
        f"{POSES}/deeppose/coco/res50_coco_256x192.py",
    ],
}


@pytest.mark.parametrize("name", ["mmcls", "mmdet", "mmpose", "mmseg"])
def test_every_hundredth_config_builds(name, tmp_path, capsys):
    repo = find_repo(name)
    configs = sorted(repo.configs())[::100]
    sweep.sweep(repo, configs, tmp_path, steps=False)
    assert capsys.readouterr().out == f"{len(configs)} of {len(configs)} configs load and build\n"


@pytest.mark.parametrize("name", STEPPED)
def test_some_families_step(name, tmp_path, capsys):
    sweep.sweep(find_repo(name), STEPPED[name], tmp_path)
    assert f"{len(STEPPED[name])} of {len(STEPPED[name])} families" in capsys.readouterr().out


def test_only_failures_are_tried_again(tmp_path):
    tried = []

    def task(name):
        tried.append(name)
        return {"parameters": 1 / int(name)}

    for _ in range(2):
        outcomes = sweep.Journal(tmp_path / "journal", afresh=False).attempt(["0", "1"], task)
    assert tried == ["0", "1", "0"]
    assert outcomes["1"] == {"parameters": 1}
    assert outcomes["0"]["error"].startswith("ZeroDivisionError")


@pytest.mark.parametrize(("change", "cause"), [(0, "changed no weight"), (torch.nan, "not finite")])
def test_a_step_must_move_the_weights(change, cause):
    model = torch.nn.Linear(2, 2)
    with pytest.raises(ArithmeticError, match=cause), training(model):
        model.bias.data += change
