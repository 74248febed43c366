"""A quick part of the sweep."""

import pytest
from sweep import Sweep
from sweeps import find_repo

POSES = "body/2d_kpt_sview_rgb_img"
STEPPED = {
    "mmcls": ["lenet/lenet5_mnist.py"],
    "mmdet": [
        "dcnv2/mask_rcnn_r50_fpn_mdconv_c3-c5_1x_coco.py",
        "reppoints/reppoints_moment_r50_fpn_1x_coco.py",
        "yolox/yolox_nano_8x8_300e_coco.py",
    ],
    "mmpose": [
        f"{POSES}/associative_embedding/coco/mobilenetv2_coco_512x512.py",
        f"{POSES}/deeppose/coco/res50_coco_256x192.py",
    ],
    "mmseg": ["fastscnn/fast_scnn_lr0.12_8x4_160k_cityscapes.py"],
}


@pytest.mark.parametrize("name", STEPPED)
def test_every_hundredth_config_builds(name, tmp_path, capsys):
    repo = find_repo(name)
    configs = repo.configs()[::100]
    Sweep(repo, tmp_path).build(configs)
    assert capsys.readouterr().out == f"{len(configs)} of {len(configs)} configs load and build\n"


@pytest.mark.parametrize("name", STEPPED)
def test_some_families_step(name, tmp_path, capsys):
    sweep = Sweep(find_repo(name), tmp_path)
    sweep.step(sweep.build(STEPPED[name]))
    assert f"{len(STEPPED[name])} of {len(STEPPED[name])} families" in capsys.readouterr().out
