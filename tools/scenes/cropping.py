"""Fit a config's grid to the small scenes, which makes its model quick."""

import math
from typing import Any

from mmfoundation.compat.models import dicts_in

__all__ = ["crop"]

_METRES = 25.6
_COARSEST_STRIDE = 32


def crop(cfg: Any) -> None:
    """Keep the size of the voxels, and about `_METRES` of them each way. Other configs stay as they are."""
    layers = (part for part in dicts_in(cfg.model) if {"voxel_size", "point_cloud_range"} <= part.keys())
    if not (layer := next(layers, None)):
        return
    voxel = layer["voxel_size"][0]
    cells = _COARSEST_STRIDE * math.ceil(round(_METRES / voxel) / _COARSEST_STRIDE)
    half = round(cells * voxel / 2, 4)
    back = 0 if layer["point_cloud_range"][0] == 0 else -half  # KITTI looks only ahead.

    def cropped(old: list[float]) -> list[float]:
        return [back, -half, old[2], back + 2 * half, half, old[5]] if len(old) == 6 else [back, -half]

    changes = dict(
        point_cloud_range=cropped,
        pc_range=cropped,
        ranges=lambda old: [*map(cropped, old)],
        output_shape=lambda old: [cells, cells],
        sparse_shape=lambda old: [old[0], cells, cells],
        grid_size=lambda old: [cells, cells, old[2]] if isinstance(old, list) else old,
    )
    for part in dicts_in([cfg[key] for key in cfg]):
        part.update({key: change(part[key]) for key, change in changes.items() if key in part})
