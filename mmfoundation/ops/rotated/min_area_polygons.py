"""The smallest rectangle around nine points."""

import math
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.rotated._polygon_overlaps import as_rows
from mmfoundation.ops.rotated._polygons import convex_hulls, cross

__all__ = ["min_area_polygons"]


def min_area_polygons(pointsets: Tensor) -> Tensor:
    """The rectangle of least area around each set of points. There is no gradient.

    Args:
        pointsets: (N, 18) rows of x1, y1, ..., x9, y9. A row that is not finite gives NaN.

    Returns:
        (N, 8) corners. In an image they are the top right, top left, bottom left and bottom right of a
        rectangle that was then turned clockwise by less than a right angle.
    """
    return _min_area_polygons(as_rows("pointsets", pointsets, 18))


class _MinAreaPolygons(Op):
    name = "min_area_polygons"

    @staticmethod
    def reference(pointsets: Tensor) -> Tensor:
        origins, corners, _ = convex_hulls(pointsets)
        edges = corners.roll(-1, 1) - corners
        is_turned = (edges.prod(2, keepdim=True) < 0) | (edges[..., :1] == 0)
        axes = edges.flip(2).where(is_turned, edges).abs()  # In the first quadrant.
        axes = (axes / axes.norm(dim=2, keepdim=True)).nan_to_num(0)
        x1, x2 = (axes[:, :, None] * corners[:, None]).sum(3).aminmax(dim=2)
        y1, y2 = cross(axes[:, :, None], corners[:, None]).aminmax(dim=2)
        areas = ((x2 - x1) * (y2 - y1)).where(edges.any(2), math.inf)
        # An acute triangle has three of one area. The first wins, and not the one that rounding favours.
        best = (areas <= areas.amin(1, keepdim=True) * (1 + 1e-9)).byte().argmax(1)[:, None, None]

        x, y = (
            torch.stack(each, 2).take_along_dim(best, 1).mT for each in ([x2, x1, x1, x2], [y1, y1, y2, y2])
        )
        cosine, sine = axes.take_along_dim(best, 1).split(1, 2)
        rectangles = origins + torch.cat([x * cosine - y * sine, x * sine + y * cosine], 2)
        return rectangles.flatten(1).to(pointsets.dtype)

    @staticmethod
    def check(pointsets: Tensor) -> None:
        check_tensor("pointsets", pointsets, ("N", 18))

    @staticmethod
    def fake(pointsets: Tensor) -> Tensor:
        return pointsets.new_empty(pointsets.size(0), 8)

    @staticmethod
    def forward(kernels: Kernels, pointsets: Tensor) -> Tensor:
        output = _MinAreaPolygons.fake(pointsets)
        kernels.min_area_polygons(pointsets.contiguous(), output)
        return output

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return (torch.randn(30, 18, device=device),)


_min_area_polygons = _MinAreaPolygons()
