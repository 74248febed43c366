"""What the toolboxes' code that has shortcuts gives. As a script, it pickles that for `compare` to read."""

import contextlib
import copy
import io
import itertools
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import mmcv
import numpy as np
import torch
from parity_checks.people import write_people

IS_FIRST = mmcv.__version__.startswith("1")


def boxes(count):
    """On a coarse grid, so that overlaps tie."""
    corners = torch.randint(12, (count, 2)) * 8.0
    return torch.cat([corners, corners + torch.randint(5, (count, 2)) * 8], 1)


def assigners():
    if IS_FIRST:
        from mmdet.core import build_assigner
    else:
        from mmdet.models.task_modules import build_assigner
        from mmengine.structures import InstanceData

    def assign(kind, objects, **settings):
        assigner = build_assigner(dict(type=kind, **settings))
        found, truth, labels = boxes(300), boxes(objects), torch.randint(5, (objects,))
        scores, priors = (
            torch.rand(300, 5),
            torch.cat([torch.rand(300, 2) * 120, torch.full((300, 2), 8.0)], 1),
        )
        is_by_overlap = kind == "MaxIoUAssigner"
        if not IS_FIRST:
            guesses = InstanceData(bboxes=found, scores=scores, priors=found if is_by_overlap else priors)
            result = assigner.assign(
                guesses, InstanceData(bboxes=truth, labels=labels), InstanceData(bboxes=boxes(3))
            )
        elif is_by_overlap:
            result = assigner.assign(found, truth, boxes(3), labels if objects % 2 else None)
        else:
            result = assigner.assign(scores, priors, found, truth, labels)
        return result.gt_inds, result.max_overlaps, result.labels

    names = "match_low_quality", "gt_max_assign_all", "min_pos_iou", "ignore_iof_thr", "neg_iou_thr"
    choices = itertools.product((True, False), (True, False), (0.0, 0.3), (-1, 0.5), (0.3, (0.1, 0.3)))
    for choice, objects in itertools.product(choices, (0, 1, 8, 301)):
        yield assign("MaxIoUAssigner", objects, pos_iou_thr=0.5, **dict(zip(names, choice, strict=True)))
    for kind in ["SimOTAAssigner"] + ([] if IS_FIRST else ["DynamicSoftLabelAssigner"]):
        yield [assign(kind, objects) for objects in (0, 1, 7, 20)]


def mask_targets():
    if IS_FIRST:
        from mmdet.core import BitmapMasks
    else:
        from mmdet.structures.mask import BitmapMasks

    masks = BitmapMasks(np.random.randint(2, size=(4, 100, 120), dtype=np.uint8), 100, 120)
    yield [masks.flip(direction).masks for direction in ("horizontal", "vertical", "diagonal")]
    for count, binarize in (0, True), (2, True), (9, False):
        owners = np.random.randint(4, size=count)
        yield masks.crop_and_resize(boxes(count).numpy(), (7, 7), owners, binarize=binarize).masks


def mixed_images():
    people = write_people(Path("people"), 4)
    size = dict(img_scale=(96, 96))
    loading = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
    hsv, mosaic = dict(type="YOLOXHSVRandomAug"), dict(type="Mosaic", **size)
    pipelines = [[mosaic, dict(type="MixUp", pad_val=fill, **size), hsv] for fill in (114, 114.0)]
    if IS_FIRST:
        from mmdet.datasets import build_dataset

        source = dict(img_prefix="people", classes=["person"])
    else:
        from mmdet.registry import DATASETS

        build_dataset = DATASETS.build
        source = dict(data_prefix=dict(img="people"), metainfo=dict(classes=["person"]))
        cached = dict(type="CachedMixUp", pad_val=(114, 50, 3), max_cached_images=4, **size)
        pipelines.append([dict(type="CachedMosaic", max_cached_images=5, **size), cached, hsv])
    for pipeline in pipelines:
        inner = dict(type="CocoDataset", ann_file=str(people), pipeline=loading, **source)
        dataset = build_dataset(dict(type="MultiImageMixDataset", dataset=inner, pipeline=pipeline))
        for index in [0, 1, 2, 3] * 2:
            sample = dataset[index]
            yield sample["img"], getattr(sample["gt_bboxes"], "tensor", sample["gt_bboxes"])


def coco_scores():
    from pycocotools import mask
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    from mmfoundation import fast
    from mmfoundation.compat.shortcuts.coco import faster

    truth = COCO(write_people(Path("crowd"), 6, per_image=5))
    truth.anns[2]["iscrowd"] = 1
    found = []
    for person in list(truth.anns.values()) * 3:
        image = truth.imgs[person["image_id"]]
        corners = (np.array(person["segmentation"]) + np.random.normal(0, 2, 6)).tolist()
        (outline,) = mask.frPyObjects(corners, image["height"], image["width"])
        found.append(
            dict(image_id=image["id"], category_id=1, segmentation=outline, score=round(random.random(), 1))
        )
    for kind, by_class in itertools.product(("bbox", "segm"), (0, 1)):
        evaluator = faster(COCOeval) if fast.is_enabled() else COCOeval
        assert (evaluator is COCOeval) != fast.is_enabled()
        scoring = evaluator(copy.deepcopy(truth), truth.loadRes(copy.deepcopy(found)), kind)
        scoring.params.maxDets, scoring.params.useCats = [300, 4, 100], by_class
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        # The two libraries divide with different safeguards, which shows in the last bit.
        yield [
            np.round(each, 12) for each in (scoring.stats, scoring.eval["precision"], scoring.eval["recall"])
        ]
        yield scoring.evalImgs[0]["dtMatches"]


def heatmaps():
    from mmpose.core import keypoints_from_heatmaps
    from mmpose.datasets.pipelines import NormalizeTensor, TopDownGenerateTarget, ToTensor

    sizes = dict(image_size=np.array([96, 128]), heatmap_size=np.array([24, 32]), num_joints=200)
    for sigma, unbiased in (2, False), (3, False), (1.0, False), (2, True):
        joints = np.random.uniform(-50, 180, (200, 3)).astype(np.float32)
        visible = np.random.choice([0, 0.4, 1, 1, 1], (200, 3)).astype(np.float32)
        settings = dict(sizes, joint_weights=None, use_different_joint_weights=False)
        draw = TopDownGenerateTarget(sigma, unbiased_encoding=unbiased)
        drawn = draw(dict(joints_3d=joints, joints_3d_visible=visible, ann_info=settings))
        yield drawn["target"], drawn["target_weight"]
    maps = np.random.normal(-1.6, 1, (5, 40, 7, 6)).round(1).astype(np.float32)
    for options in {}, dict(post_process="default", unbiased=False, kernel=11), dict(post_process=None):
        yield keypoints_from_heatmaps(maps, *np.random.rand(2, 5, 2).astype(np.float32), **options)
    sample = dict(img=np.random.randint(256, size=(9, 8, 3), dtype=np.uint8))
    yield NormalizeTensor([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])(ToTensor()(sample))["img"]


def outcomes():
    if not IS_FIRST:
        from mmengine import init_default_scope

        init_default_scope("mmdet")
    results = {}
    for case in assigners, mask_targets, mixed_images, *([coco_scores, heatmaps] if IS_FIRST else []):
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(0)
        with contextlib.redirect_stdout(io.StringIO()):
            results[case.__name__] = list(case())
    return results


def compare(folder):
    """Everything is the same to the bit, with the switch and without."""
    settings = dict(MMFOUNDATION_FAST="1", PYTHONPATH=str(Path(__file__).parents[2] / "tools"))
    with subprocess.Popen([sys.executable, __file__], cwd=folder, env=os.environ | settings) as switched:
        wanted = outcomes()
    assert switched.returncode == 0
    torch.testing.assert_close(pickle.loads((folder / "outcomes").read_bytes()), wanted, rtol=0, atol=0)


if __name__ == "__main__":
    results = outcomes()
    assert {f"mmfoundation.compat.shortcuts.{name}" for name in ("assigning", "pixels")} <= sys.modules.keys()
    Path("outcomes").write_bytes(pickle.dumps(results))
