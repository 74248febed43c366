"""Random joints in the files of mmpose's 3D data sets. A writer returns the arguments that name its files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mmfoundation import fileio
from sweeps.figures import HEIGHT, WIDTH, write_figures

_FRAMES = 243 + 81  # Two of MotionBERT's clips.


def _write_bodies(folder: Path) -> dict[str, Any]:
    points = np.random.default_rng(0).uniform((-1, -1, 4), (1, 1, 5), (_FRAMES, 17, 3))
    pixels, seen = 1000 * points[..., :2] / points[..., 2:] + 500, np.ones((_FRAMES, 17))
    names = [f"S1_Walking.1_{frame:06}.jpg" for frame in range(_FRAMES)]
    np.savez(folder / "poses.npz", imgname=names, S=np.dstack([points, seen]), part=np.dstack([pixels, seen]))
    camera = dict(w=1000, h=1000, f=np.full((2, 1), 1000.0), c=np.full((2, 1), 500.0))
    fileio.dump({("S1", "1"): camera}, folder / "cameras.pkl")
    detections = dict(keypoint_2d_src="gt", keypoint_2d_det_file=None, factor_file=None)
    return dict(detections, ann_file="poses.npz", camera_param_file="cameras.pkl", subset_frac=1.0)


def _write_hands(folder: Path) -> dict[str, Any]:
    annotations = write_figures(folder)
    coco = fileio.load(annotations)
    for image in coco["images"]:
        image.update(capture=0, camera="front", frame_idx=0)
    for figure in coco["annotations"]:
        figure.update(joint_valid=[1] * 42, hand_type="interacting", hand_type_valid=1)
    fileio.dump(coco, annotations)

    camera = dict(campos=[0, 0, -500], camrot=np.eye(3), focal=[500, 500], princpt=[WIDTH / 4, HEIGHT / 2])
    fileio.dump({"0": {key: dict(front=value) for key, value in camera.items()}}, folder / "cameras.json")
    points = np.random.default_rng(0).uniform(-20, 20, (42, 3))
    fileio.dump({"0": {"0": dict(world_coord=points)}}, folder / "joints.json")
    return dict(ann_file=annotations.name, camera_param_file="cameras.json", joint_file="joints.json")


#: By the type of the data set.
WRITERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "Human36mDataset": _write_bodies,
    "InterHand3DDataset": _write_hands,
}
