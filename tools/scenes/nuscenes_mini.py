"""Short drives past one object of each class, as nuScenes' tables and files of the version v1.0-mini."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mmfoundation import imwrite
from scenes.casting import CAMERA_AXES, cast, photograph, rays, turn, write_array

__all__ = ["write"]

#: The split goes by these names: one to train, two to test.
_DRIVES = "scene-0061", "scene-0103", "scene-0916"
_FRAMES = 4
_SCANNER = np.array([0.9, 0, 1.8])  # on the car, where the cameras are too
_LENS = np.array([[1260.0, 0, 800], [0, 1260, 450], [0, 0, 1]])
_CAMERAS = dict(FRONT=0, FRONT_LEFT=55, BACK_LEFT=110, BACK=180, BACK_RIGHT=-110, FRONT_RIGHT=-55)
#: Each class's length, width and height, and its attribute.
_CLASSES = {
    "vehicle.car": ((4.6, 1.9, 1.7), "vehicle.parked"),
    "human.pedestrian.adult": ((0.8, 0.6, 1.8), "pedestrian.standing"),
    "vehicle.truck": ((6.9, 2.5, 2.8), "vehicle.parked"),
    "vehicle.bicycle": ((1.7, 0.6, 1.3), "cycle.without_rider"),
    "vehicle.bus.rigid": ((9.0, 2.9, 3.4), "vehicle.stopped"),
    "movable_object.trafficcone": ((0.5, 0.4, 1.0), None),
    "vehicle.trailer": ((8.0, 2.9, 3.8), "vehicle.parked"),
    "vehicle.motorcycle": ((2.1, 0.8, 1.5), "cycle.without_rider"),
    "vehicle.construction": ((6.4, 2.8, 3.2), "vehicle.parked"),
    "movable_object.barrier": ((0.5, 2.5, 1.0), None),
}

_Tables = defaultdict[str, list[dict[str, Any]]]


def write(root: Path) -> None:
    tables: _Tables = defaultdict(list)
    tables["category"] = [dict(token=name, name=name) for name in _CLASSES]
    tables["attribute"] = [
        dict(token=name, name=name) for name in sorted({a for _, a in _CLASSES.values() if a})
    ]
    tables["visibility"] = [dict(token="4", level="v80-100")]
    tables["log"] = [dict(token="log", location="nowhere")]
    tables["map"] = [dict(token="map", log_tokens=["log"], filename="maps/map.png")]
    imwrite(np.zeros((8, 8), np.uint8), str(root / "maps/map.png"))
    for channel, axes in _sensors().items():
        is_camera = channel.startswith("CAM")
        tables["sensor"].append(
            dict(token=channel, channel=channel, modality="camera" if is_camera else "lidar")
        )
        lens = _LENS.tolist() if is_camera else []
        tables["calibrated_sensor"].append(
            dict(_pose(_SCANNER, axes), token=channel, sensor_token=channel, camera_intrinsic=lens)
        )
    for number in range(len(_DRIVES)):
        _add_drive(tables, root, number)
    for folder in "v1.0-mini", "can_bus":  # With no messages in the second, converters take zeros.
        (root / folder).mkdir()
    for name, rows in tables.items():
        (root / f"v1.0-mini/{name}.json").write_text(json.dumps(rows))


def _sensors() -> dict[str, np.ndarray]:
    """From each one's axes to the car's. The scanner's x points to the right."""
    cameras = {f"CAM_{name}": turn(np.radians(yaw)) @ CAMERA_AXES.T for name, yaw in _CAMERAS.items()}
    return {"LIDAR_TOP": turn(-np.pi / 2), **cameras}


def _pose(place: np.ndarray, axes: np.ndarray) -> dict[str, list[float]]:
    from scipy.spatial.transform import Rotation

    return dict(
        translation=place.tolist(), rotation=np.roll(Rotation.from_matrix(axes).as_quat(), 1).tolist()
    )


def _linked(stem: str, frame: int) -> dict[str, str]:
    tokens = ["", *(f"{stem}-{each}" for each in range(_FRAMES)), ""]
    return dict(zip(("prev", "token", "next"), tokens[frame:], strict=False))


def _add_drive(tables: _Tables, root: Path, number: int) -> None:
    drive, random = _DRIVES[number], np.random.default_rng(number)
    start, heading = np.r_[random.uniform(100, 200, 2), 0], random.uniform(-np.pi, np.pi)
    sizes = np.array([size for size, _ in _CLASSES.values()])
    places = np.where(sizes[:, 0] > 4, 12, 7) * np.exp(2j * np.pi * np.arange(len(sizes)) / len(sizes))
    centres = start + np.c_[places.real, places.imag, sizes[:, 2] / 2]
    boxes = np.c_[centres, sizes, random.uniform(-np.pi, np.pi, len(sizes))]
    ends = dict(first_sample_token=f"{drive}-0", last_sample_token=f"{drive}-{_FRAMES - 1}")
    tables["scene"].append(dict(ends, token=drive, name=drive, log_token="log", nbr_samples=_FRAMES))
    tables["instance"] += [dict(token=f"{drive}-{name}", category_token=name) for name in _CLASSES]

    for frame in range(_FRAMES):
        sample, time = f"{drive}-{frame}", (100 * number + frame + 1) * 500_000
        car = start + turn(heading) @ [0.3 * frame, 0, 0]
        tables["sample"].append(dict(_linked(drive, frame), timestamp=time, scene_token=drive))
        tables["ego_pose"].append(dict(_pose(car, turn(heading)), token=sample, timestamp=time))
        seen = np.c_[(centres - car) @ turn(heading) - _SCANNER, sizes, boxes[:, 6] - heading]
        points, owners = cast(rays(np.arange(0, 360, 1.0), np.linspace(-25, 8, 32)), seen, -_SCANNER[2])
        for channel, axes in _sensors().items():
            file = _record(root / "samples" / channel / sample, axes, seen, points).relative_to(root)
            tokens = dict(sample_token=sample, ego_pose_token=sample, calibrated_sensor_token=channel)
            facts = dict(timestamp=time, is_key_frame=True, width=1600, height=900, filename=file.as_posix())
            tables["sample_data"].append(_linked(f"{drive}-{channel}", frame) | tokens | facts)
        for index, (box, (name, (_, attribute))) in enumerate(zip(boxes, _CLASSES.items(), strict=True)):
            tables["sample_annotation"].append(
                dict(
                    _pose(box[:3], turn(box[6])) | _linked(f"{drive}-{name}", frame),
                    size=box[[4, 3, 5]].tolist(),
                    sample_token=sample,
                    instance_token=f"{drive}-{name}",
                    attribute_tokens=[attribute] if attribute else [],
                    visibility_token="4",
                    num_lidar_pts=int((owners == index).sum()),
                    num_radar_pts=0,
                )
            )


def _record(stem: Path, axes: np.ndarray, boxes: np.ndarray, points: np.ndarray) -> Path:
    """Write what the sensor of that folder sees."""
    if stem.parent.name.startswith("CAM"):
        photograph(file := stem.with_suffix(".jpg"), boxes, _LENS @ axes.T, (1600, 900))
    else:
        with_intensity_and_ring = np.pad(points @ axes, ((0, 0), (0, 2))).astype(np.float32)
        write_array(file := stem.with_suffix(".pcd.bin"), with_intensity_and_ring)
    return file
