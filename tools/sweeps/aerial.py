"""A DOTA data set of drawn rotated boxes, for the sweep and for the tests that train."""

from pathlib import Path

import cv2
import numpy as np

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
