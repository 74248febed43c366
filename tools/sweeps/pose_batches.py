"""Random batches for mmpose's models of video and of 3D: the inputs, and what training needs besides."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Batch = tuple[dict[str, Any], dict[str, Any]]


def _crops(**more: Any) -> list[dict[str, Any]]:
    crop = dict(
        center=np.array([32.0, 32]), scale=np.array([0.5, 0.5]), image_file="", flip_pairs=[], bbox_score=1
    )
    return [dict(crop, bbox_id=index, **more) for index in range(2)]


def _lifter(cfg: Any) -> Batch:
    model, frames = cfg.model, cfg.data.test.data_cfg.seq_len
    model.test_cfg.restore_global_position = False
    poses = torch.randn(2, model.backbone.in_channels, frames)
    targets = dict(target=torch.randn(2, model.keypoint_head.num_joints, 3), traj_target=torch.rand(2, 3) + 1)
    if "loss_semi" in model:
        targets |= dict(
            unlabeled_input=poses, unlabeled_target_2d=torch.randn(2, 17, 2), intrinsics=torch.rand(2, 9)
        )
    return dict(input=poses, metas=[{}, {}]), targets


def _warper(cfg: Any) -> Batch:
    joints = cfg.data_cfg.num_joints
    inputs = dict(img=list(torch.randn(2, 2, 3, 64, 64)), img_metas=_crops(frame_weight=(0.5, 0.5)))
    return inputs, dict(target=torch.rand(2, joints, 16, 16), target_weight=torch.ones(2, joints, 1))


def _hands(cfg: Any) -> Batch:
    metas = _crops(heatmap3d_depth_bound=400.0, root_depth_bound=400.0)
    target = [torch.rand(2, 42, 64, 16, 16), torch.rand(2, 1), torch.ones(2, 2)]
    weights = [torch.ones(2, 42, 1), torch.ones(2, 1), torch.ones(2, 2)]
    return dict(img=torch.randn(2, 3, 64, 64), img_metas=metas), dict(target=target, target_weight=weights)


def _gestures(cfg: Any) -> Batch:
    kinds = cfg.model.modality
    video = [torch.randn(2, cfg.model.backbone[kind].in_channels, 16, 112, 112) for kind in kinds]
    return dict(video=video, label=torch.tensor([0, 1]), img_metas=[dict(modality=kinds)] * 2), {}


def _views(cfg: Any) -> Batch:
    detector, regressor = cfg.model.human_detector, cfg.model.pose_regressor
    detector.cube_size = detector.center_head.cube_size = regressor.sub_cube_size = [16, 16, 16]
    camera = dict(R=torch.eye(3).tolist(), T=[[0.0], [0], [-9000]], f=[[500.0]] * 2, c=[[300.0]] * 2)
    camera |= dict(k=[[0.0]] * 3, p=[[0.0]] * 2)
    joints = np.random.rand(1, regressor.num_joints, 3).astype(np.float32) * 500
    meta = dict(camera=[camera] * 2, center=np.full((2, 2), 300.0), scale=np.full((2, 2), 3.0), sample_id=0)
    people = dict(joints_3d=joints, joints_3d_visible=joints > 0, roots_3d=joints[:, 0], num_persons=1)
    if cfg.model.backbone:
        views: dict[str, Any] = dict(img=list(torch.randn(2, 1, 3, 64, 64)))
    else:
        views = dict(input_heatmaps=list(torch.rand(2, 1, 1, regressor.num_joints, 16, 16)))
    return dict(views, img_metas=[meta | people]), dict(targets_3d=torch.rand(1, 16, 16, 16))


#: By the type of the model. Each may shrink the config's model to suit.
BATCHES: dict[str, Callable[[Any], Batch]] = {
    "DetectAndRegress": _views,
    "GestureRecognizer": _gestures,
    "Interhand3D": _hands,
    "PoseLifter": _lifter,
    "PoseWarper": _warper,
}
