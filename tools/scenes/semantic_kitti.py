"""Labelled streets in the format of SemanticKITTI."""

from pathlib import Path

import numpy as np

from scenes.casting import write_array
from scenes.kitti import scan, street

__all__ = ["FRAMES", "write"]

#: Only the first frames of a split are there. The converter lists all of the real ones, without looking.
FRAMES = 2
_SEQUENCES = "00", "08"  # the first for training, and that for validation
_LABELS = dict(Car=10, Pedestrian=30, Cyclist=31)
_ROAD = 40


def write(root: Path) -> None:
    random = np.random.default_rng(0)
    for sequence in _SEQUENCES:
        for frame in range(FRAMES):
            kinds, boxes = street(random)
            points, owners = scan(boxes)
            labels = np.array([*map(_LABELS.get, kinds), _ROAD], np.uint32)[owners]
            write_array(root / f"sequences/{sequence}/velodyne/{frame:06}.bin", points)
            write_array(root / f"sequences/{sequence}/labels/{frame:06}.label", labels)
