"""Stock training pipelines and COCO's evaluation, on generated images of COCO's size and crowding."""

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mmcv
import numpy as np
from parity_checks.configs import stock_folder
from parity_checks.people import write_people
from parity_checks.recipes import replace_all

__all__ = ["evaluation", "mask_rcnn_pipeline", "pose_pipeline", "yolox_pipeline"]

_IMAGES, _OBJECTS = 16, 7


def _training_data(repo: str, config: str, folder: Path) -> Any:
    annotations = write_people(folder, _IMAGES, size=(480, 640), per_image=_OBJECTS)
    cfg = mmcv.Config.fromfile(str(stock_folder(repo) / config)).data.train
    replace_all(cfg, ann_file=str(annotations), img_prefix=f"{folder}/")
    return cfg


def _loading(dataset: Any, count: int) -> Callable[[], Any]:
    def load_and_collate() -> Any:
        batches = (mmcv.parallel.collate([dataset[i], dataset[i + 1]], 2) for i in range(0, count, 2))
        images = (batch["img"].data[0] for batch in batches)
        return [image[..., ::37, ::37].abs().mean().item() for image in images]

    return load_and_collate


def _detection(config: str, options: Namespace) -> Callable[[], Any]:
    from mmdet.datasets import build_dataset

    cfg = _training_data("mmdet", config, Path(options.folder))
    cfg.get("dataset", cfg).classes = ["person"]
    return _loading(build_dataset(cfg), _IMAGES)


def mask_rcnn_pipeline(options: Namespace) -> Callable[[], Any]:
    return _detection("mask_rcnn/mask_rcnn_r50_fpn_1x_coco.py", options)


def yolox_pipeline(options: Namespace) -> Callable[[], Any]:
    return _detection("yolox/yolox_s_8x8_300e_coco.py", options)


def pose_pipeline(options: Namespace) -> Callable[[], Any]:
    from mmpose.datasets import build_dataset

    config = "body/2d_kpt_sview_rgb_img/topdown_heatmap/coco/res50_coco_256x192.py"
    return _loading(build_dataset(_training_data("mmpose", config, Path(options.folder))), 64)


def evaluation(options: Namespace) -> Callable[[], Any]:
    """The box AP of 100 detections on each of 500 images, in 80 classes, through mmdet's `evaluate`."""
    from mmdet.datasets import CocoDataset

    count, classes = 500, len(CocoDataset.CLASSES)
    rng = np.random.default_rng(0)
    boxes = np.concatenate(
        [rng.uniform(0, 300, (count, _OBJECTS, 2)), rng.uniform(8, 180, (count, _OBJECTS, 2))], 2
    )
    labels = rng.integers(0, classes, (count, _OBJECTS))
    objects = [
        dict(image_id=i, category_id=int(label), bbox=box.tolist(), area=box[2] * box[3], iscrowd=0)
        for i in range(count)
        for box, label in zip(boxes[i], labels[i], strict=True)
    ]
    truth = dict(
        info={},
        images=[dict(id=i, file_name=f"{i}.jpg", height=480, width=640) for i in range(count)],
        annotations=[dict(each, id=number) for number, each in enumerate(objects, 1)],
        categories=[dict(id=number, name=name) for number, name in enumerate(CocoDataset.CLASSES)],
    )
    annotations = Path(options.folder, "truth.json")
    annotations.write_text(json.dumps(truth))

    def detections(boxes: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        """Near the objects, and half of them in another class."""
        near = rng.integers(0, _OBJECTS, 100)
        x, y, w, h = (boxes[near] * rng.normal(1, 0.05, (100, 4))).T
        guesses = np.where(rng.random(100) < 0.5, labels[near], rng.integers(0, classes, 100))
        rows = np.stack([x, y, x + w, y + h, rng.random(100)], 1).astype(np.float32)
        return [rows[guesses == label] for label in range(classes)]

    results = list(map(detections, boxes, labels))
    dataset = CocoDataset(str(annotations), pipeline=[], test_mode=True)
    keys = [f"bbox_mAP{suffix}" for suffix in ("", "_50", "_75", "_s", "_m", "_l")]
    return lambda: list(map(dataset.evaluate(results, logger="silent").get, keys))
