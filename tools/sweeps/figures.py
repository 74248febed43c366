"""A COCO data set of drawn figures, for the sweep and for the tests that train."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmfoundation.compat.models import dicts_in

WIDTH, HEIGHT = 160, 128


def write_figures(
    folder: Path, images: int = 2, joints: int = 17, classes: Sequence[str] = ("person",)
) -> Path:
    """Draw two figures an image, each a pale box with a coloured dot at each joint, of the first class.

    Returns:
        The annotation file, which has boxes, masks and keypoints. `<id>.jpg` and the label maps `<id>.png`
        lie beside it.
    """
    random = np.random.default_rng(0)
    colours = random.integers(0, 200, (joints, 3)).tolist()
    posture = random.uniform(0.15, 0.85, (joints, 2))
    records: list[dict[str, Any]] = []
    figures: list[dict[str, Any]] = []
    for image_id in range(1, images + 1):
        image = random.integers(0, 60, (HEIGHT, WIDTH, 3), np.uint8)
        labels = np.ones((HEIGHT, WIDTH), np.uint8)
        for half in (0, WIDTH // 2):
            left, top, width, height = random.integers(
                [half + 2, 4, 44, 64], [half + 16, 24, 62, 100]
            ).tolist()
            right, bottom = left + width, top + height
            image[top:bottom, left:right], labels[top:bottom, left:right] = 230, 0
            points = (posture + random.uniform(-0.1, 0.1, posture.shape)) * (width, height) + (left, top)
            for point, colour in zip(points.astype(int).tolist(), colours, strict=True):
                cv2.circle(image, point, 3, colour, cv2.FILLED)
            figure = dict(id=len(figures) + 1, image_id=image_id, category_id=1, iscrowd=0)
            figures.append(
                figure
                | dict(
                    bbox=[left, top, width, height],
                    area=width * height,
                    segmentation=[[left, top, right, top, right, bottom, left, bottom]],
                    keypoints=[value for x, y in points.astype(int).tolist() for value in (x, y, 2)],
                    num_keypoints=joints,
                )
            )
        cv2.imwrite(str(folder / f"{image_id}.jpg"), image)
        cv2.imwrite(str(folder / f"{image_id}.png"), labels)
        records.append(dict(id=image_id, file_name=f"{image_id}.jpg", width=WIDTH, height=HEIGHT))

    file = folder / "figures.json"
    categories = [dict(id=index, name=name) for index, name in enumerate(classes, 1)]
    file.write_text(json.dumps(dict(info={}, images=records, annotations=figures, categories=categories)))
    return file


def join_into_video(annotations: Path) -> None:
    """Make the images the frames of a video, with one person in its left half and one in its right."""
    coco = json.loads(annotations.read_text())
    for frame, image in enumerate(coco["images"]):
        image.update(video_id=1, frame_id=frame)
    for index, figure in enumerate(coco["annotations"]):
        figure.update(video_id=1, instance_id=index % 2 + 1)
    annotations.write_text(json.dumps(dict(coco, videos=[dict(id=1, name="figures")])))


def write_classes(folder: Path) -> Path:
    """Draw two images, and return a file that gives each a class of its own."""
    write_figures(folder)
    file = folder / "classes.txt"
    file.write_text("1.jpg 0\n2.jpg 1\n")
    return file


def label_names(model: dict[str, Any]) -> dict[str, Any]:
    """A name and a colour for each class of a model."""
    count = max([1, *(part.get("num_classes") or 0 for part in dicts_in(model))])
    palette = np.random.default_rng(0).integers(0, 256, (count, 3)).tolist()
    return dict(classes=["person", *(f"class{index}" for index in range(1, count))], palette=palette)
