"""A quick part of the config sweep."""

import pytest
from sweeps import find_repo

BUILT = [
    ("mmdet", "dcnv2/faster-rcnn_r50-mdconv-c3-c5_fpn_1x_coco.py"),
    ("mmpose", "body_2d_keypoint/topdown_heatmap/coco/td-hm_ViTPose-small_8xb64-210e_coco-256x192.py"),
]
STEPPED = [
    ("mmdet", "ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py"),
    ("mmpose", "body_2d_keypoint/simcc/coco/simcc_mobilenetv2_wo-deconv-8xb64-210e_coco-256x192.py"),
    ("mmpose", "body_2d_keypoint/yoloxpose/coco/yoloxpose_tiny_4xb64-300e_coco-416.py"),
    ("mmpose", "body_3d_keypoint/video_pose_lift/h36m/video-pose-lift_tcn-27frm-supv_8xb128-160e_h36m.py"),
]


@pytest.mark.parametrize(("name", "config"), BUILT)
def test_it_builds(name, config):
    repo = find_repo(name)
    assert config in repo.configs()
    assert sum(parameter.numel() for parameter in repo.build(repo.load(config)).parameters()) > 1e6


@pytest.mark.parametrize(("name", "config"), STEPPED)
def test_it_steps(name, config, tmp_path):
    repo = find_repo(name)
    cfg = repo.load(config)
    assert repo.family(config, cfg)
    repo.step(cfg, tmp_path)  # which raises unless weights change, stay finite and give predictions
