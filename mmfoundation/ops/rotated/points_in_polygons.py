"""Which points lie in which quadrilaterals."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.rotated._polygon_overlaps import as_rows
from mmfoundation.ops.rotated._polygons import Polygons, cross, near_pairs, quadrilaterals, widened

__all__ = ["points_in_polygons"]


def points_in_polygons(points: Tensor, polygons: Tensor) -> Tensor:
    """Whether each point lies inside each polygon. A point on the outline does not.

    Args:
        points: (N, 2).
        polygons: (M, 8) corners, as in `box_iou_quadri`.

    Returns:
        (N, M) ones and zeros, in float32.
    """
    points = as_rows("points", points, 2)
    return _points_in_polygons(points, as_rows("polygons", polygons, 8, beside=points))


class _PointsInPolygons(Op):
    name = "points_in_polygons"

    @staticmethod
    def reference(points: Tensor, polygons: Tensor) -> Tensor:
        places, shapes = widened(points)[:, None], quadrilaterals(polygons)
        dots = Polygons(places, torch.zeros_like(places), places.new_zeros(len(places)))
        output = _PointsInPolygons.fake(points, polygons).zero_()
        for i, j in near_pairs(dots, shapes):
            starts = shapes.origins[j] - places[i] + shapes.corners[j]
            ends = starts.roll(-1, 1)
            turns = cross(starts, ends)
            rises = (ends[..., 1] > 0).int() - (starts[..., 1] > 0).int()
            on_outline = ((turns == 0) & ((starts * ends).sum(2) <= 0)).any(1)
            output[i, j] = (((rises * (rises * turns > 0)).sum(1) != 0) & ~on_outline).float()
        return output

    @staticmethod
    def check(points: Tensor, polygons: Tensor) -> None:
        check_tensor("points", points, ("N", 2))
        check_tensor("polygons", polygons, ("M", 8), beside=points)

    @staticmethod
    def fake(points: Tensor, polygons: Tensor) -> Tensor:
        return points.new_empty((points.size(0), polygons.size(0)), dtype=torch.float32)

    @staticmethod
    def forward(kernels: Kernels, points: Tensor, polygons: Tensor) -> Tensor:
        output = _PointsInPolygons.fake(points, polygons)
        kernels.points_in_polygons(points.contiguous(), polygons.contiguous(), output)
        return output

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(90, 2, device=device), torch.randn(30, 8, device=device)


_points_in_polygons = _PointsInPolygons()
