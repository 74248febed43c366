"""Streets in KITTI's format. Training and validation share them."""

from pathlib import Path

import numpy as np

from scenes.casting import CAMERA_AXES, cast, outline, photograph, rays, write_array, write_text

__all__ = ["scan", "street", "write"]

#: With four cars each. KITTI's AP takes 41 steps of recall, so fewer cars than that could never score 100.
_SCENES = 12
_GROUND = -1.73
_LENS = np.array([[720.0, 0, 621], [0, 720, 180], [0, 0, 1]])
_SIZES = dict(Car=(3.9, 1.6, 1.56), Pedestrian=(0.8, 0.6, 1.73), Cyclist=(1.76, 0.6, 1.73))
#: What stands at which bearing, and between which distances. Nothing is wholly hidden.
_PLACES = [
    *(("Car", bearing, 15, 21) for bearing in (-27, -9, 9, 27)),
    ("Pedestrian", -18, 10, 12),
    ("Cyclist", 18, 10, 12),
]


def write(root: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in ("training", _SCENES), ("testing", 1):
        for index in range(count):
            _write_scene(root / split, f"{index:06}", *street(random))
    for name, count in ("train", _SCENES), ("val", _SCENES), ("test", 1):
        write_text(root / f"ImageSets/{name}.txt", [[f"{index:06}"] for index in range(count)])


def street(random: np.random.Generator) -> tuple[list[str], np.ndarray]:
    """The classes and the boxes of a scene."""
    return [place[0] for place in _PLACES], np.array([_box(random, *place) for place in _PLACES])


def scan(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 4) points with their reflectance, and the box of each, or -1 for the road."""
    points, owners = cast(rays(np.arange(-36, 36, 0.5), np.linspace(-8, 0, 16)), boxes, _GROUND)
    return np.c_[points, np.full(len(points), 0.5)].astype(np.float32), owners


def _box(random: np.random.Generator, kind: str, bearing: float, near: float, far: float) -> list[float]:
    place = random.uniform(near, far) * np.exp(1j * np.radians(bearing))
    size = _SIZES[kind] * random.uniform(0.92, 1.08, 3)
    return [place.real, place.imag, _GROUND + size[2] / 2, *size, random.uniform(-np.pi, np.pi)]


def _write_scene(folder: Path, name: str, kinds: list[str], boxes: np.ndarray) -> None:
    write_array(folder / f"velodyne/{name}.bin", scan(boxes)[0])
    photograph(folder / f"image_2/{name}.png", boxes, _LENS @ CAMERA_AXES, (1242, 375))
    unmoved = np.zeros(3)
    matrices = {f"P{camera}": np.c_[_LENS, unmoved] for camera in range(4)}
    matrices |= dict(
        R0_rect=np.eye(3), Tr_velo_to_cam=np.c_[CAMERA_AXES, unmoved], Tr_imu_to_velo=np.eye(3, 4)
    )
    write_text(folder / f"calib/{name}.txt", [[f"{key}:", *each.flat] for key, each in matrices.items()])
    write_text(folder / f"label_2/{name}.txt", [*map(_label, kinds, boxes)])
    write_text(folder / f"planes/{name}.txt", [["# Plane"], ["Width 4"], ["Height 1"], [0, -1, 0, -_GROUND]])


def _label(kind: str, box: np.ndarray) -> list[object]:
    pixels = np.asarray(outline(box, _LENS @ CAMERA_AXES))
    foot = CAMERA_AXES @ [box[0], box[1], _GROUND]
    yaw = np.angle(np.exp(-1j * (box[6] + np.pi / 2)))
    seen_from = yaw - np.arctan2(foot[0], foot[2])
    return [kind, 0, 0, seen_from, *pixels.min(0), *pixels.max(0), *box[5:2:-1], *foot, yaw]
