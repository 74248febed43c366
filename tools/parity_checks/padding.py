"""What a score loses when a model trained on mmcv's fill, (114, 0, 0), meets ours, (114, 114, 114)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mmcv.parallel
import mmcv.runner
from mmdet.apis import single_gpu_test
from mmdet.datasets import build_dataloader, build_dataset

from parity_checks import recipes
from parity_checks.outcomes import Call, seed_all
from parity_checks.people import write_people
from parity_checks.training import build

__all__ = ["scores"]

EPOCHS = 12


def _dataset(annotations: Path, fill: Any, is_training: bool) -> dict[str, Any]:
    read = dict(type="LoadImageFromFile")
    prepare: list[dict[str, Any]] = [
        dict(type="Resize", img_scale=(128, 128)) if is_training else dict(type="Resize"),
        dict(type="RandomFlip", flip_ratio=0.0),
        dict(type="Pad", size=(128, 160), pad_val=dict(img=fill)),
        dict(type="DefaultFormatBundle"),
        dict(type="Collect", keys=["img", "gt_bboxes", "gt_labels"] if is_training else ["img"]),
    ]
    view = dict(type="MultiScaleFlipAug", img_scale=(128, 128), transforms=prepare)
    pipeline = [read, dict(type="LoadAnnotations"), *prepare] if is_training else [read, view]
    files = dict(ann_file=str(annotations), img_prefix=str(annotations.parent), classes=["person"])
    return dict(files, type="CocoDataset", pipeline=pipeline, test_mode=not is_training)


def _score(model: Any, annotations: Path, fill: Any) -> float:
    dataset = build_dataset(_dataset(annotations, fill, is_training=False))
    loader = build_dataloader(dataset, 8, 0, dist=False, shuffle=False)
    return dataset.evaluate(single_gpu_test(mmcv.parallel.MMDataParallel(model), loader))["bbox_mAP"]


def scores(folder: Path, library: str) -> Iterator[Call]:
    """mmcv, which must run first, trains. Both then test its weights on images that it has not seen."""
    seen, unseen = write_people(folder / "seen", 200), write_people(folder / "unseen", 200, seed=1)
    cfg = recipes.yolox_1(seen)
    cfg.model.update(input_size=(128, 160), random_size_interval=10**9)
    cfg.data.samples_per_gpu, cfg.data.train = 8, _dataset(seen, 114, is_training=True)
    cfg.total_epochs = cfg.runner.max_epochs = cfg.checkpoint_config.interval = EPOCHS
    cfg.optimizer, cfg.lr_config = dict(type="Adam", lr=5e-3), dict(policy="CosineAnnealing", min_lr=0)
    cfg.work_dir = str(folder)
    seed_all(0)
    model, train = build(cfg)
    if library == "mmcv":
        train()
    mmcv.runner.load_checkpoint(model, str(folder / f"epoch_{EPOCHS}.pth"), strict=True)
    yield Call(library, _score(model, unseen, 114), None)
    if library == "ours":
        yield Call("ours, with `pad_val=(114, 0, 0)`", _score(model, unseen, (114, 0, 0)), None)
