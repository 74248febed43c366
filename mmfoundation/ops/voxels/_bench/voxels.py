"""A lidar sweep into the voxels of SECOND and the pillars of PointPillars."""

from functools import partial

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes
from mmfoundation.ops.points._bench.scenes import street

__all__ = ["RANGE", "WORKLOADS"]

RANGE = [-75.2, -75.2, -2.0, 75.2, 75.2, 4.0]


def _voxelize(size: list[float], *limits: int) -> Workload:
    points, layer = street(), ops.Voxelization(size, RANGE, limits[0], limits[1])
    plain = partial(OPS["fill_voxels"].reference, points, RANGE[:3], size, layer.grid_size.tolist(), *limits)
    return Workload(partial(layer, points), {"PyTorch": plain}, size_in_bytes(points, *layer(points)))


def _dynamic_scatter() -> Workload:
    cells = ops.voxelization(street(), [0.32, 0.32, 6.0], RANGE, -1).clamp(min=0)
    features = torch.randn(len(cells), 64)

    def plain() -> Tensor:
        keys, voxel = (cells[:, 1] * 470 + cells[:, 2]).unique(return_inverse=True)
        places = voxel[:, None].expand_as(features)
        return features.new_empty(len(keys), 64).scatter_reduce(
            0, places, features, "amax", include_self=False
        )

    return Workload(
        lambda: ops.dynamic_scatter(features, cells)[0], {"PyTorch": plain}, size_in_bytes(features)
    )


WORKLOADS: dict[str, Maker] = {
    "voxelize": partial(_voxelize, [0.1, 0.1, 0.15], 5, 150000),
    "voxelize-pillars": partial(_voxelize, [0.32, 0.32, 6.0], 20, 32000),
    "dynamic-scatter": _dynamic_scatter,
}
