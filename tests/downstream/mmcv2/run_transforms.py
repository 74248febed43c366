"""Run seeded pipelines on whichever `mmcv` is importable, and pickle the results."""

import copy
import pickle
import random
import sys
from pathlib import Path

import mmcv
import numpy as np

FLIPS = ["horizontal", "vertical", "diagonal"]
LOAD = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_seg=True, with_keypoints=True)]
CHANCY = [
    dict(type="RandomResize", scale=[(30, 50), (70, 20)], keep_ratio=True),
    dict(type="RandomApply", transforms=dict(type="RandomFlip", prob=0.8, direction=FLIPS), prob=0.7),
    dict(type="RandomChoice", transforms=[[dict(type="RandomGrayscale", prob=0.5)], []], prob=[0.75, 0.25]),
]


def pack(results):
    return dict(inputs=results["img"], data_sample=(results["gt_bboxes"], results["flip_direction"]))


STEPS = [
    dict(type="LoadImageFromFile", to_float32=True, color_type="grayscale"),
    dict(type="LoadImageFromFile", imdecode_backend="pillow", backend_args=dict(backend="local")),
    dict(type="Normalize", mean=[120, 110, 100], std=[58, 57, 56]),
    dict(type="Resize", scale=(41, 23)),
    dict(type="Resize", scale=50, keep_ratio=True, interpolation="bicubic", backend="pillow"),
    dict(type="Resize", scale_factor=(1.3, 0.7), clip_object_border=False),
    dict(type="RandomResize", scale=(60, 40), ratio_range=(0.3, 2.1)),
    dict(type="RandomChoiceResize", scales=[(20, 30), (64, 48), (99, 70)], keep_ratio=True),
    dict(type="Pad", size=(70, 66), pad_val=114),
    dict(type="Pad", size=(30, 66), pad_val=dict(img=(1, 2, 3), seg=7)),
    dict(type="Pad", size_divisor=32, padding_mode="reflect"),
    dict(type="Pad", size_divisor=5, pad_to_square=True, padding_mode="edge"),
    dict(type="CenterCrop", crop_size=25),
    dict(type="CenterCrop", crop_size=(50, 18), clip_object_border=False),
    dict(type="CenterCrop", crop_size=(45, 40), auto_pad=True),
    dict(type="RandomFlip", prob=0.6, swap_seg_labels=[(0, 1), (2, 4)]),
    dict(type="RandomFlip", prob=[0.1, 0.3, 0.4], direction=FLIPS),
    dict(type="RandomGrayscale", prob=0.7, keep_channels=True, channel_weights=(0.114, 0.587, 0.299)),
    dict(type="RandomGrayscale", prob=0.5, color_format="hsv"),
    dict(type="ToTensor", keys=["gt_bboxes", "meta.id", "meta.weight", "ori_shape"]),
    dict(type="ImageToTensor", keys=["img", "gt_seg_map"]),
    dict(type="Compose", transforms=CHANCY),
    dict(type="RandomChoice", transforms=CHANCY),
    dict(type="KeyMapper", transforms=CHANCY, mapping=dict(img="other", gt_keypoints=..., flip="turned")),
    dict(type="KeyMapper", transforms=CHANCY, mapping=dict(img="other", a="b"), auto_remap=False),
    *(
        dict(
            type="TransformBroadcaster",
            transforms=CHANCY,
            mapping=dict(img=["img", "other"], gt_keypoints=[..., ...]),
            share_random_params=share,
        )
        for share in (False, True)
    ),
    dict(
        type="TestTimeAug",
        transforms=[CHANCY[:1], CHANCY[2:], [dict(type="RandomFlip", prob=p) for p in (0.0, 1.0)]],
    ),
    dict(type="MultiScaleFlipAug", transforms=[pack], scales=[(30, 20), (90, 80)], allow_flip=True),
    dict(type="MultiScaleFlipAug", transforms=[pack], allow_flip=True, flip_direction=FLIPS),
]


def make_sample(seed, folder):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 64, 2)
    paths = dict(img_path=f"{folder}/img.png", seg_map_path=f"{folder}/seg.png")
    mmcv.imwrite(rng.integers(0, 256, (*shape, 3), np.uint8), paths["img_path"])
    mmcv.imwrite(rng.integers(0, 5, shape, np.uint8), paths["seg_map_path"])
    instances = [
        dict(bbox=np.sort(rng.uniform(-5, 70, 4)), bbox_label=label, keypoints=rng.uniform(-5, 70, 15))
        for label in range(3)
    ]
    other = rng.integers(0, 256, (*shape, 3), np.uint8)
    optional = dict.fromkeys(["flip", "flip_direction", "swap_seg_labels"])  # mmcv needs them in every view
    return dict(optional, instances=instances, other=other, meta=dict(id=seed, weight=0.5), **paths)


def plain(value):
    """Nested lists that are equal only if the values, shapes and dtypes are."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(plain, value)]
    if getattr(value, "ndim", 0):
        return [str(value.dtype), tuple(value.shape), np.asarray(value).tobytes()]
    return value


def main(folder, output):
    pipelines = [mmcv.Compose(copy.deepcopy([*LOAD, step])) for step in STEPS]
    results = {}
    for seed in range(20):
        sample = make_sample(seed, folder)
        for index, pipeline in enumerate(pipelines):
            random.seed(seed)
            np.random.seed(seed)
            out = plain(pipeline(copy.deepcopy(sample)))
            results[index, STEPS[index]["type"], seed] = out | {"next": (random.random(), np.random.random())}
    Path(output).write_bytes(pickle.dumps((mmcv.Compose.__module__, results)))


if __name__ == "__main__":
    main(*sys.argv[1:])
