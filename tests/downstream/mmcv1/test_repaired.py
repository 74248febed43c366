"""The repairs against the real repos."""

import importlib

import torch
from installed_repos import check_repairs


def test_each_repair_matches_compiles_and_applies_once():
    check_repairs(["mmcls", "mmdet", "mmpose", "mmrotate", "mmseg"])


def test_a_pose_head_scores_in_bfloat16():
    from mmpose.models import TopdownHeatmapSimpleHead

    head = TopdownHeatmapSimpleHead(4, 2, num_deconv_layers=0, loss_keypoint=dict(type="JointsMSELoss"))
    heatmaps = torch.rand(1, 2, 8, 8)
    accuracy = head.get_accuracy(heatmaps.bfloat16(), heatmaps.bfloat16().float(), torch.ones(1, 2, 1))
    assert accuracy == dict(acc_pose=1)


def test_xtcocotools_decodes_masks():
    masks = importlib.import_module("xtcocotools.mask")
    (square,) = masks.frPyObjects([[2, 2, 6, 2, 6, 6, 2, 6]], 8, 8)
    assert masks.area(square) == masks.decode(square)[2:6, 2:6].sum() == 16


def test_the_mask_of_a_box_outside_the_image_is_empty():
    from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask

    for box in ([-30.0, 2, -20, 8], [2.0, 40, 8, 50]):
        pasted, _ = _do_paste_mask(torch.ones(1, 1, 4, 4), torch.tensor([box]), 16, 16)
        assert not pasted.any()
