"""The toolboxes' configs, with their own augmentations, made small enough to train in seconds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mmcv

from parity_checks.configs import stock_folder

__all__ = [
    "EPOCHS",
    "IMAGES",
    "deformable_retinanet_1",
    "mask_rcnn_1",
    "mask_rcnn_2",
    "replace_all",
    "retinanet_1",
    "rtmdet_2",
    "rtmpose_2",
    "top_down_1",
    "yolox_1",
]

EPOCHS, IMAGES = 2, 8
_SIZE = 128, 128
_WIDTHS = [8, 16, 32, 64]


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _dicts(item)


def replace_all(settings: Any, **values: Any) -> None:
    """Set each of `values` wherever it is set already, at any depth."""
    for node in _dicts(settings):
        node.update({key: value for key, value in values.items() if key in node})


def _narrow_resnet(model: Any) -> None:
    model.backbone.update(depth=18, stem_channels=8, base_channels=8, frozen_stages=-1, norm_eval=False)
    replace_all(
        model, in_channels=16, out_channels=16, feat_channels=16, conv_out_channels=16, fc_out_channels=32
    )
    replace_all(model, init_cfg=None, num_classes=1, max_per_img=50, num=32)
    model.neck.in_channels = _WIDTHS


def _first(repo: str, name: str, annotations: Path) -> Any:
    cfg = mmcv.Config.fromfile(str(stock_folder(repo) / name))
    replace_all(cfg.data, ann_file=str(annotations), img_prefix=f"{annotations.parent}/", img_scale=_SIZE)
    cfg.data.update(samples_per_gpu=2, workers_per_gpu=0, persistent_workers=False)
    if repo == "mmdet":
        cfg.data.train.get("dataset", cfg.data.train).classes = ["person"]
    cfg.runner, cfg.total_epochs = dict(type="EpochBasedRunner", max_epochs=EPOCHS), EPOCHS
    cfg.lr_config.update(warmup_iters=4, warmup_ratio=0.1, warmup_by_epoch=False)
    cfg.checkpoint_config.interval = EPOCHS
    cfg.gpu_ids, cfg.seed, cfg.device = [0], 0, "cpu"
    return cfg


def mask_rcnn_1(annotations: Path) -> Any:
    cfg = _first("mmdet", "mask_rcnn/mask_rcnn_r50_fpn_1x_coco.py", annotations)
    _narrow_resnet(cfg.model)
    return cfg


def retinanet_1(annotations: Path) -> Any:
    cfg = _first("mmdet", "retinanet/retinanet_r50_fpn_1x_coco.py", annotations)
    cfg.model.bbox_head.stacked_convs = 1  # Through four narrow ones, hardly any gradient reaches the neck.
    _narrow_resnet(cfg.model)
    return cfg


def deformable_retinanet_1(annotations: Path) -> Any:
    cfg = retinanet_1(annotations)
    cfg.model.neck.conv_cfg = dict(type="DCNv2")
    return cfg


def yolox_1(annotations: Path) -> Any:
    cfg = _first("mmdet", "yolox/yolox_s_8x8_300e_coco.py", annotations)
    replace_all(cfg.data, border=(-64, -64))
    replace_all(cfg.model, widen_factor=0.125, input_size=_SIZE, num_classes=1)
    cfg.model.neck.update(in_channels=[32, 64, 128], out_channels=32)
    cfg.model.bbox_head.update(in_channels=32, feat_channels=32)
    cfg.lr_config.num_last_epochs = 0
    cfg.custom_hooks, cfg.optimizer.lr = [], 1e-4
    return cfg


def top_down_1(annotations: Path) -> Any:
    name = "body/2d_kpt_sview_rgb_img/topdown_heatmap/coco/res50_coco_256x192.py"
    cfg = _first("mmpose", name, annotations)
    replace_all(cfg.data, image_size=[64, 96], heatmap_size=[16, 24])
    cfg.data.samples_per_gpu, cfg.model.pretrained = 4, None
    cfg.model.backbone.update(depth=18, stem_channels=8, base_channels=8)
    cfg.model.keypoint_head.update(in_channels=64, num_deconv_filters=(16, 16, 16))
    return cfg


def _second(repo: str, name: str, annotations: Path) -> Any:
    from mmengine import Config

    cfg = Config.fromfile(stock_folder(repo) / name)
    cfg.train_dataloader.update(batch_size=2, num_workers=0, persistent_workers=False, pin_memory=False)
    dataset = cfg.train_dataloader.dataset
    dataset.update(data_root=None, ann_file=str(annotations), data_prefix=dict(img=f"{annotations.parent}/"))
    if repo == "mmdet":
        dataset.metainfo = dict(classes=["person"])
    for part in "val", "test":
        cfg.update(dict.fromkeys([f"{part}_cfg", f"{part}_dataloader", f"{part}_evaluator"]))
    cfg.train_cfg = dict(by_epoch=True, max_epochs=EPOCHS)
    cfg.default_hooks.checkpoint = dict(type="CheckpointHook", interval=EPOCHS)
    cfg.param_scheduler = [dict(type="LinearLR", start_factor=0.1, end=4, by_epoch=False)]
    cfg.optim_wrapper.optimizer.lr = 1e-3
    cfg.update(custom_hooks=[], randomness=dict(seed=0))
    replace_all(cfg.model, init_cfg=None)
    return cfg


def mask_rcnn_2(annotations: Path) -> Any:
    cfg = _second("mmdet", "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", annotations)
    replace_all(cfg.train_dataloader, scale=_SIZE)
    _narrow_resnet(cfg.model)
    return cfg


def rtmdet_2(annotations: Path) -> Any:
    cfg = _second("mmdet", "rtmdet/rtmdet_tiny_8xb32-300e_coco.py", annotations)
    replace_all(cfg.train_dataloader, img_scale=_SIZE, scale=(256, 256), crop_size=_SIZE, size=_SIZE)
    replace_all(cfg.model, widen_factor=0.125, num_classes=1, exp_on_reg=True)
    cfg.model.neck.update(in_channels=[32, 64, 128], out_channels=32)
    cfg.model.bbox_head.update(in_channels=32, feat_channels=32)
    return cfg


def rtmpose_2(annotations: Path) -> Any:
    cfg = _second(
        "mmpose", "body_2d_keypoint/rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py", annotations
    )
    dataset = cfg.train_dataloader.dataset
    dataset.pipeline = [step for step in dataset.pipeline if step.type != "Albumentation"]  # It has no seed.
    replace_all([dataset, cfg.model], input_size=(64, 96), in_featuremap_size=(2, 3), widen_factor=0.125)
    cfg.model.head.in_channels, cfg.train_dataloader.batch_size = 128, 4
    return cfg
