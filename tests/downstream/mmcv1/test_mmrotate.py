"""Oriented R-CNN learns drawn boxes through mmrotate's own scripts, and the other ops' models take a step."""

import json
import runpy
import sys
from unittest import mock

import numpy as np
import pytest
import shapely
from mmdet.apis import init_detector
from mmrotate.apis import inference_detector_by_patches
from small_config import RECIPES, mim_folder
from sweeps import find_repo
from sweeps.aerial import SIDE, write_tiles

import mmfoundation
from mmfoundation.compat.models import dicts_in

STEPS = 70


def run_script(name, folder, *args):
    """In this process, since importing mmrotate takes as long as the training does."""
    script = str(mim_folder("mmrotate") / f"tools/{name}.py")
    with mock.patch.object(sys, "argv", [script, str(folder / "small.py"), *map(str, args)]):
        runpy.run_path(script, run_name="__main__")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mmrotate")
    write_tiles(folder / "tiles")
    RECIPES["mmrotate"](folder / "tiles", STEPS).dump(folder / "small.py")
    run_script("train", folder, "--work-dir", folder, "--seed", 0, "--no-validate")
    return folder


def drawn_boxes(folder):
    """The outlines in the wide image that the tiles make up."""
    return [
        shapely.Polygon(np.array(line.split()[:8], float).reshape(4, 2) + np.array([index * SIDE, 0]))
        for index, file in enumerate(sorted(folder.glob("tiles/*.txt")))
        for line in file.read_text().splitlines()
    ]


def share_found(wanted, found):
    return np.mean([any((a & b).area > 0.5 * (a | b).area for b in found) for a in wanted])


def test_it_scores_and_draws(folder):
    options = "--eval", "mAP", "--work-dir", folder, "--show-dir", folder / "drawn"
    run_script("test", folder, folder / "latest.pth", *options)
    (scores,) = folder.glob("eval_*.json")
    assert json.loads(scores.read_text())["metric"]["mAP"] > 0.6
    for tile in folder.glob("tiles/*.png"):
        before, after = (mmfoundation.imread(file) for file in (tile, folder / "drawn" / tile.name))
        assert 0.02 < (abs(after.astype(int) - before).max(2) > 40).mean() < 0.7


def test_it_merges_the_tiles_into_a_submission(folder):
    options = "--format-only", "--eval-options", f"submission_dir={folder / 'submission'}", "nproc=1"
    run_script("test", folder, folder / "latest.pth", *options)
    rows = [
        line.split() for file in folder.glob("submission/*.txt") for line in file.read_text().splitlines()
    ]
    found = [shapely.Polygon(np.array(row[2:], float).reshape(4, 2)) for row in rows if float(row[1]) > 0.3]
    assert share_found(drawn_boxes(folder), found) > 0.6


def test_it_infers_on_a_wide_image_by_patches(folder):
    model = init_detector(str(folder / "small.py"), str(folder / "latest.pth"))
    image = np.hstack([mmfoundation.imread(file) for file in sorted(folder.glob("tiles/*.png"))])
    boxes = np.concatenate(inference_detector_by_patches(model, image, [SIDE], [SIDE // 2], [1.0], 0.1))
    found = [
        shapely.affinity.rotate(
            shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), angle, use_radians=True
        )
        for x, y, w, h, angle, score in boxes.tolist()
        if score > 0.3
    ]
    assert share_found(drawn_boxes(folder), found) > 0.6


@pytest.mark.parametrize(
    "config",
    [
        "g_reppoints/g_reppoints_r50_fpn_1x_dota_le135.py",
        "oriented_reppoints/oriented_reppoints_r50_fpn_1x_dota_le135.py",
        "r3det/r3det_tiny_r50_fpn_1x_dota_oc.py",
        "s2anet/s2anet_r50_fpn_1x_dota_le135.py",
    ],
)
def test_a_model_trains_and_infers(config, tmp_path):
    repo = find_repo("mmrotate")
    cfg = repo.load(config)
    cfg.model.backbone.update(depth=18, base_channels=8)
    cfg.model.neck.in_channels = [8, 16, 32, 64]
    for part in dicts_in(cfg.model):
        part.update({key: 64 for key, value in part.items() if key.endswith("channels") and value == 256})
    repo.step(cfg, tmp_path)
