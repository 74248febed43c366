"""Write a config with which RTMDet-tiny or RTMPose-t learns a few images by heart, from scratch, on a CPU.

build/mmcv2/bin/python tools/small_rtm_config.py mmdet person_keypoints.json small.py
"""

import argparse
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.utils import get_installed_path

RTMDET = "mmdet", "rtmdet/rtmdet_tiny_8xb32-300e_coco.py"
RTMPOSE = "mmpose", "body_2d_keypoint/rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py"


def stock_config(repo: str, name: str) -> Config:
    return Config.fromfile(Path(get_installed_path(repo), ".mim/configs", name))


def _schedule(cfg: Config, annotations: Path, steps: int, rate: float, **dataset: Any) -> Config:
    """An epoch is one batch, of all the data."""
    files = dict(data_root=None, ann_file=str(annotations), data_prefix=dict(img=f"{annotations.parent}/"))
    for part in ("train", "val", "test"):
        loader = cfg[f"{part}_dataloader"]
        loader.update(batch_size=16, num_workers=0, persistent_workers=False, pin_memory=False)
        loader.dataset.update(files, **dataset)
    cfg.val_evaluator.ann_file = cfg.test_evaluator.ann_file = str(annotations)
    cfg.model.backbone.init_cfg = None
    cfg.optim_wrapper.optimizer.lr = rate
    cfg.param_scheduler = [
        dict(type="LinearLR", start_factor=0.1, end=10),
        dict(type="CosineAnnealingLR", begin=steps // 2, end=steps, eta_min=rate / 20),
    ]
    cfg.train_cfg.update(max_epochs=steps, val_interval=steps, dynamic_intervals=None)
    cfg.default_hooks.checkpoint.update(interval=steps // 2, max_keep_ckpts=-1)
    cfg.default_hooks.logger.interval = 1
    cfg.update(custom_hooks=[], randomness=dict(seed=0))
    return cfg


def rtmdet(annotations: Path, steps: int, size: tuple[int, int] = (160, 128)) -> Config:
    cfg = stock_config(*RTMDET)
    read, boxes, pack = (
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations"),
        dict(type="PackDetInputs"),
    )
    fit = [dict(type="Resize", scale=size, keep_ratio=True), dict(type="Pad", size=size, pad_val=114)]
    cfg.train_dataloader.dataset.update(pipeline=[read, boxes, *fit, pack], filter_cfg=None)
    cfg.val_dataloader.dataset.pipeline = cfg.test_dataloader.dataset.pipeline = [read, *fit, boxes, pack]
    # As in the larger RTMDets. Without it boxes can start inside out, and then get no gradient.
    cfg.model.bbox_head.update(num_classes=1, exp_on_reg=True)
    return _schedule(cfg, annotations, steps, 2e-3, metainfo=dict(classes=["person"]))


def rtmpose(annotations: Path, steps: int, size: tuple[int, int] = (64, 96)) -> Config:
    cfg = stock_config(*RTMPOSE)
    codec = dict(cfg.codec, input_size=size, sigma=(2.8, 3.5))
    crop = [*cfg.val_pipeline[:2], dict(type="TopdownAffine", input_size=size)]
    targets, pack = dict(type="GenerateTarget", encoder=codec), dict(type="PackPoseInputs")
    cfg.train_dataloader.dataset.pipeline = [*crop, targets, pack]
    cfg.val_dataloader.dataset.pipeline = cfg.test_dataloader.dataset.pipeline = [*crop, pack]
    cfg.model.head.update(input_size=size, in_featuremap_size=[side // 32 for side in size], decoder=codec)
    cfg.model.test_cfg.flip_test = False
    return _schedule(cfg, annotations, steps, 2e-3)


RECIPES = {"mmdet": rtmdet, "mmpose": rtmpose}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", choices=RECIPES)
    parser.add_argument("annotations", type=Path, help="COCO keypoints of people, beside their images")
    parser.add_argument("config", help="the file to write")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    RECIPES[options.repo](options.annotations.resolve(), options.steps).dump(options.config)
