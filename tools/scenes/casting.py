"""Boxes on level ground, as a scanner or a camera at the origin sees them.

x is ahead, y to the left and z up. A box is its centre, length, width, height and anticlockwise yaw.
"""

from itertools import product
from pathlib import Path

import cv2
import numpy as np

from mmfoundation import imwrite

__all__ = [
    "CAMERA_AXES",
    "cast",
    "corners",
    "outline",
    "photograph",
    "rays",
    "turn",
    "write_array",
    "write_text",
]

#: From our axes to those of a camera that looks ahead: right, down and ahead.
CAMERA_AXES = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
_REACH = 60


def turn(yaw: float) -> np.ndarray:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def rays(bearings: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """The (N, 3) directions for each pair of these angles, in degrees."""
    bearing, elevation = (np.radians(each).ravel() for each in np.meshgrid(bearings, elevations))
    level = np.cos(elevation)
    return np.stack([level * np.cos(bearing), level * np.sin(bearing), np.sin(elevation)], 1)


def cast(directions: np.ndarray, boxes: np.ndarray, ground: float) -> tuple[np.ndarray, np.ndarray]:
    """The points that the rays hit, and the box of each, or -1 for the ground at the height `ground`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = [np.where(directions[:, 2] < 0, ground / directions[:, 2], np.inf)]
        for box in boxes:
            # A little smaller, so that rounding leaves its points inside.
            centre, half, along = box[:3] @ turn(box[6]), box[3:6] * 0.49, directions @ turn(box[6])
            near, far = np.sort([(centre - half) / along, (centre + half) / along], 0)
            enters, leaves = near.max(1), far.min(1)
            distances.append(np.where((enters > 0) & (enters < leaves), enters, np.inf))
    nearest, owners = np.min(distances, 0), np.argmin(distances, 0) - 1
    hits = nearest < _REACH
    return directions[hits] * nearest[hits, None], owners[hits]


def corners(box: np.ndarray) -> np.ndarray:
    offsets = np.array(list(product((-0.5, 0.5), repeat=3))) * box[3:6]
    return np.asarray(box[:3] + offsets @ turn(box[6]).T)


def outline(box: np.ndarray, projection: np.ndarray) -> np.ndarray | None:
    """The (8, 2) pixels of its corners under a (3, 3) projection. None unless all lie before the camera."""
    seen = corners(box) @ projection.T
    return seen[:, :2] / seen[:, 2:] if (seen[:, 2] > 0.1).all() else None


def photograph(file: Path, boxes: np.ndarray, projection: np.ndarray, size: tuple[int, int]) -> None:
    """Write a picture of (width, height) pixels, with each box in a colour of its own."""
    picture = np.full((*size[::-1], 3), 110, np.uint8)
    colours = np.random.default_rng(0).integers(0, 256, (len(boxes), 3)).tolist()
    for index in np.argsort(-np.linalg.norm(boxes[:, :3], axis=1)):
        if (pixels := outline(boxes[index], projection)) is not None:
            cv2.fillConvexPoly(picture, cv2.convexHull(pixels.astype(np.int32)), colours[index])
    imwrite(picture, str(file))


def write_array(file: Path, array: np.ndarray) -> None:
    """With no header, as scanners' files are."""
    file.parent.mkdir(parents=True, exist_ok=True)
    array.tofile(file)


def write_text(file: Path, rows: list[list[object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
