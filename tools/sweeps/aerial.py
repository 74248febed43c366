"""A DOTA data set of drawn rotated boxes, for the sweep and for the tests that train."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmfoundation.compat.models import dicts_in
from sweeps.shrinking import keep_few_boxes

SIDE = 128
COLOURS = {"plane": (240, 240, 240), "ship": (40, 90, 240)}


def write_tiles(folder: Path, images: int = 2, classes: int = 2, seed: int = 0) -> None:
    """Draw a long box at any angle in each quarter of each tile, with its annotations beside it.

    The tiles are named as if mmrotate's `img_split.py` had cut them from one wide image.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for index in range(images):
        image, lines = random.integers(0, 60, (SIDE, SIDE, 3), np.uint8), []
        for quarter in np.ndindex(2, 2):
            centre = (np.array(quarter) + 0.5) * SIDE / 2 + random.uniform(-5, 5, 2)
            sides, name = random.uniform([36, 14], [52, 22]), random.choice(list(COLOURS)[:classes])
            corners = cv2.boxPoints((centre.tolist(), sides.tolist(), random.uniform(0, 180)))
            cv2.fillConvexPoly(image, corners.round().astype(np.int32), COLOURS[name])
            lines.append(" ".join([*(f"{value:.1f}" for value in corners.flat), name, "0\n"]))
        stem = folder / f"scene__{SIDE}__{index * SIDE}___0"
        cv2.imwrite(f"{stem}.png", image)
        stem.with_suffix(".txt").write_text("".join(lines))


def fit_to_tiles(model: Any, data: Any, *size_keys: str) -> None:
    """Change the configs of a rotated detector and of its data, for a quick step on the tiles."""
    keep_few_boxes(model)
    # Assigners that take the 9 nearest points of each level need that many at a stride of 128.
    side = 3 * 128 if any("topk" in part for part in dicts_in(model.train_cfg)) else SIDE
    for part in dicts_in([model, data]):
        part.update({key: (side, side) for key in size_keys if isinstance(part.get(key), tuple)})
    if "zero_init_residual" in model.backbone:
        # Otherwise random weights under frozen norms give boxes thousands of pixels long.
        model.backbone.zero_init_residual = True


def on_tiles(data: Any, folder: Path) -> dict[str, Any]:
    """Draw tiles, and give mmrotate 1's DOTADataset their files and the pipeline of `data`."""
    write_tiles(folder, classes=1)  # the models for ships have no more
    files = dict(ann_file=str(folder), data_prefix=dict(img_path=str(folder)), img_shape=(SIDE, SIDE))
    return dict(files, pipeline=data.pipeline, test_mode=data.get("test_mode", False))
