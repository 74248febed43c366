"""Write a config with which mmdet 2, mmpose 0 or mmrotate learns a few images by heart, from scratch.

build/mmcv1/bin/python tools/small_config.py mmdet person_keypoints.json small.py
"""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmfoundation.config import Config

_COLOURS = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)


def mim_folder(repo: str) -> Path:
    """Where an installed repo keeps its `configs` and `tools`."""
    if not (spec := find_spec(repo)) or not spec.origin:
        raise ModuleNotFoundError(f"{repo} is not installed; see tools/downstream_env.sh")
    return Path(spec.origin).with_name(".mim")


def _schedule(steps: int, rate: float) -> dict[str, Any]:
    """An epoch is one batch, of all the data."""
    return {
        "optimizer": dict(_delete_=True, type="Adam", lr=rate),
        "lr_config": dict(_delete_=True, policy="fixed", warmup="linear", warmup_iters=10, warmup_ratio=0.1),
        "checkpoint_config.interval": steps // 2,
        "evaluation.interval": steps,
        "log_config.interval": 1,
        "data.workers_per_gpu": 0,
    }


def faster_rcnn(annotations: Path, steps: int) -> Config:
    cfg = Config.fromfile(mim_folder("mmdet") / "configs/faster_rcnn/faster_rcnn_r50_fpn_1x_coco.py")
    prepare: list[dict[str, Any]] = [
        dict(type="RandomFlip", flip_ratio=0.0),
        dict(type="Normalize", **_COLOURS),
    ]
    prepare += [dict(type="Pad", size_divisor=32), dict(type="DefaultFormatBundle")]
    train: list[dict[str, Any]] = [
        dict(type="LoadAnnotations"),
        dict(type="Resize", img_scale=(128, 96)),
        *prepare,
        dict(type="Collect", keys=["img", "gt_bboxes", "gt_labels"]),
    ]
    view = [dict(type="Resize"), *prepare, dict(type="Collect", keys=["img"])]
    test: list[dict[str, Any]] = [dict(type="MultiScaleFlipAug", img_scale=(128, 96), transforms=view)]
    files = dict(ann_file=str(annotations), img_prefix=str(annotations.parent), classes=["person"])
    for part, pipeline in dict(train=train, val=test, test=test).items():
        cfg.data[part].update(files, pipeline=[dict(type="LoadImageFromFile"), *pipeline])

    model = cfg.model
    model.backbone.update(depth=18, frozen_stages=-1, norm_eval=False, init_cfg=None)
    model.neck.update(in_channels=[64, 128, 256, 512], out_channels=64)
    model.rpn_head.update(in_channels=64, feat_channels=64)
    model.rpn_head.anchor_generator.scales = [4]
    model.roi_head.bbox_roi_extractor.out_channels = 64
    model.roi_head.bbox_head.update(in_channels=64, num_classes=1)
    model.train_cfg.rpn_proposal.max_per_img = model.test_cfg.rpn.max_per_img = 100
    model.train_cfg.rcnn.sampler.num = 64
    cfg.merge_from_dict(_schedule(steps, 1e-3) | {"runner.max_epochs": steps, "data.samples_per_gpu": 4})
    return cfg


def top_down(annotations: Path, steps: int) -> Config:
    folder = mim_folder("mmpose") / "configs/body/2d_kpt_sview_rgb_img/topdown_heatmap/coco"
    cfg = Config.fromfile(folder / "res50_coco_256x192.py")
    for part in ("train", "val", "test"):
        data = cfg.data[part]
        data.update(ann_file=str(annotations), img_prefix=f"{annotations.parent}/")
        data.data_cfg.update(image_size=[96, 128], heatmap_size=[24, 32], use_gt_bbox=True)
        data.pipeline = [
            step for step in data.pipeline if "Random" not in step.type and "Half" not in step.type
        ]
    cfg.test_pipeline = cfg.data.test.pipeline
    cfg.data_cfg = cfg.data.test.data_cfg

    cfg.model.pretrained = None
    cfg.model.backbone.depth = 18
    cfg.model.keypoint_head.update(in_channels=512, num_deconv_filters=(64, 64, 64))
    cfg.model.test_cfg.flip_test = False
    cfg.merge_from_dict(_schedule(steps, 3e-3) | {"total_epochs": steps, "data.samples_per_gpu": 12})
    return cfg


def oriented_rcnn(tiles: Path, steps: int) -> Config:
    cfg = Config.fromfile(
        mim_folder("mmrotate") / "configs/oriented_rcnn/oriented_rcnn_r50_fpn_1x_dota_le90.py"
    )
    for part in ("train", "val", "test"):
        cfg.data[part].update(ann_file=str(tiles), img_prefix=str(tiles))
        for step in cfg.data[part].pipeline:
            if "img_scale" in step:
                step.img_scale = 128, 128

    model = cfg.model
    model.backbone.update(depth=18, base_channels=16, frozen_stages=-1, norm_eval=False, init_cfg=None)
    model.neck.update(in_channels=[16, 32, 64, 128], out_channels=32)
    model.rpn_head.update(in_channels=32, feat_channels=32)
    model.roi_head.bbox_roi_extractor.out_channels = 32
    model.roi_head.bbox_head.update(in_channels=32, fc_out_channels=128)
    model.train_cfg.rpn_proposal.max_per_img = model.test_cfg.rpn.max_per_img = 100
    model.train_cfg.rcnn.sampler.num = 64
    cfg.merge_from_dict(_schedule(steps, 3e-3) | {"runner.max_epochs": steps, "evaluation.nproc": 1})
    return cfg


RECIPES = {"mmdet": faster_rcnn, "mmpose": top_down, "mmrotate": oriented_rcnn}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", choices=RECIPES)
    parser.add_argument(
        "annotations",
        type=Path,
        help="COCO keypoints of people beside their images, or a folder of DOTA tiles",
    )
    parser.add_argument("config", help="the file to write")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    RECIPES[options.repo](options.annotations.resolve(), options.steps).dump(options.config)
