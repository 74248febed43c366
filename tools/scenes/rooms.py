"""Furnished rooms in the formats from which mmdet3d converts ScanNet, S3DIS and SUN RGB-D."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenes.casting import CAMERA_AXES, cast, outline, photograph, rays, turn, write_text

__all__ = ["write_s3dis", "write_scannet", "write_sunrgbd"]

_FLOOR = -1.5
#: Each piece's size, and its label in ScanNet and in S3DIS.
_FURNITURE = dict(chair=((0.6, 0.6, 0.9), 5, 8), sofa=((1.5, 0.9, 0.8), 6, 9), table=((1.1, 1.1, 0.7), 7, 7))
_ROOMS = 4
_LENS = np.array([[530.0, 0, 365], [0, 530, 265], [0, 0, 1]])


class _Room(NamedTuple):
    """Its (N, 6) coloured points, the piece of each or -1 for the floor, and the pieces' boxes."""

    points: np.ndarray
    owners: np.ndarray
    boxes: np.ndarray

    def labels(self, column: int, floor: int) -> np.ndarray:
        return np.array([*(piece[column] for piece in _FURNITURE.values()), floor])[self.owners]


def _room(seed: int) -> _Room:
    """Seen along y, as SUN RGB-D's are. The pieces are upright, as ScanNet's are."""
    random = np.random.default_rng(seed)
    sizes = np.array([piece[0] for piece in _FURNITURE.values()]) * random.uniform(0.9, 1.1, (3, 3))
    places = np.c_[random.permutation([-1.7, 0, 1.7]), random.uniform(3.5, 4.5, 3), _FLOOR + sizes[:, 2] / 2]
    boxes = np.c_[places, sizes, np.zeros(3)]
    points, owners = cast(rays(np.arange(50, 130, 0.4), np.linspace(-35, -5, 100)), boxes, _FLOOR)
    near = np.linalg.norm(points, axis=1) < 6.5
    colours = random.uniform(0, 255, (4, 3))[owners]
    return _Room(np.c_[points, colours][near].astype(np.float32), owners[near], boxes)


def _save(stem: Path, **arrays: np.ndarray) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(f"{stem}_{name}.npy", array)


def write_scannet(root: Path) -> None:
    names = [f"scene{index:04}_00" for index in range(_ROOMS)]
    for seed, name in enumerate(names):
        room = _room(seed)
        boxes = np.c_[room.boxes[:, :6], [piece[1] for piece in _FURNITURE.values()]]
        _save(
            root / "scannet_instance_data" / name,
            vert=room.points,
            ins_label=room.owners + 1,
            sem_label=room.labels(1, floor=2),
            aligned_bbox=boxes,
            unaligned_bbox=boxes,
            axis_align_matrix=np.eye(4),
        )
    for split in "train", "val", "test":
        write_text(root / f"meta_data/scannetv2_{split}.txt", [[name] for name in names])


def write_s3dis(root: Path) -> None:
    for area in range(1, 7):
        (root / f"Stanford3dDataset_v1.2_Aligned_Version/Area_{area}/office_1").mkdir(parents=True)
        room = _room(area)
        points = room.points - np.r_[room.points[:, :3].min(0), 0, 0, 0]  # Its rooms start at the origin.
        stem = root / f"s3dis_data/Area_{area}_office_1"
        _save(stem, point=points, ins_label=room.owners + 1, sem_label=room.labels(2, floor=1))


def write_sunrgbd(root: Path) -> None:
    from scipy.io import savemat

    folder, projection = root / "sunrgbd_trainval", _LENS @ CAMERA_AXES @ turn(-np.pi / 2)
    (folder / "depth").mkdir(parents=True)
    for index in range(_ROOMS):
        room, name = _room(index), f"{index:06}"
        savemat(
            folder / f"depth/{name}.mat",
            dict(instance=room.points / np.array([1, 1, 1, 255, 255, 255], np.float32)),
        )
        photograph(folder / f"image/{name}.jpg", room.boxes, projection, (730, 530))
        write_text(folder / f"calib/{name}.txt", [[*np.eye(3).flat], [*_LENS.T.flat]])
        labels: list[list[object]] = []
        for kind, box in zip(_FURNITURE, room.boxes, strict=True):
            pixels = np.asarray(outline(box, projection)).clip(0, [729, 529])
            labels.append(
                [kind, *pixels.min(0), *np.ptp(pixels, axis=0), *box[:3], *box[[4, 3, 5]] / 2, 1, 0]
            )
        write_text(folder / f"label/{name}.txt", labels)
    for split in "train", "val":
        write_text(folder / f"{split}_data_idx.txt", [[index] for index in range(_ROOMS)])
