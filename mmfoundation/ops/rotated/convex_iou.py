"""How well the convex hull of nine points fits a quadrilateral, as in RepPoints."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.rotated._polygon_overlaps import IOU, as_rows, polygon_overlaps
from mmfoundation.ops.rotated._polygons import convex_hulls, fraction, quadrilaterals, shared_area, widened

__all__ = ["convex_giou", "convex_iou"]


def convex_iou(pointsets: Tensor, polygons: Tensor) -> Tensor:
    """The IoU of each set's convex hull with each polygon. There is no gradient.

    Scratch memory is 192 bytes for each set, and 112 for each polygon.

    Args:
        pointsets: (N, 18) rows of x1, y1, ..., x9, y9.
        polygons: (K, 8) corners, as in `box_iou_quadri`.

    Returns:
        (N, K), in the dtype of `pointsets`.
    """
    pointsets = as_rows("pointsets", pointsets, 18)
    return polygon_overlaps(pointsets, as_rows("polygons", polygons, 8, beside=pointsets), IOU, False)


def convex_giou(pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
    """The generalised IoU of each set's convex hull with the polygon in the same row.

    That is the IoU, less the share of the hull around both which neither fills.

    Args:
        pointsets: (N, 18) rows of x1, y1, ..., x9, y9.
        polygons: (N, 8) corners, as in `box_iou_quadri`.

    Returns:
        The (N,) GIoUs and their (N, 18) derivatives by `pointsets`, in its dtype. Autograd tracks neither.
        A row that is not finite gives -1 and zeros.
    """
    pointsets = as_rows("pointsets", pointsets, 18)
    return _convex_giou(pointsets, as_rows("polygons", polygons, 8, beside=pointsets))


class _ConvexGIoU(Op):
    name = "convex_giou"

    @staticmethod
    def reference(pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
        targets = quadrilaterals(polygons)

        def giou(points: Tensor) -> Tensor:
            hulls, enclosing = convex_hulls(points), convex_hulls(torch.cat([points, widened(polygons)], 1))
            shared = shared_area(hulls, targets)
            total = hulls.areas + targets.areas - shared
            return fraction(shared, total) + fraction(total * enclosing.areas.sign(), enclosing.areas) - 1

        gious, backward = torch.func.vjp(giou, widened(pointsets))[:2]
        slopes = backward(torch.ones_like(gious))[0]
        return gious.to(pointsets.dtype), slopes.to(pointsets.dtype).contiguous()

    @staticmethod
    def check(pointsets: Tensor, polygons: Tensor) -> None:
        check_tensor("pointsets", pointsets, ("N", 18))
        check_tensor("polygons", polygons, (pointsets.size(0), 8), beside=pointsets)

    @staticmethod
    def fake(pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
        return pointsets.new_empty(pointsets.size(0)), pointsets.new_empty(pointsets.shape)

    @staticmethod
    def forward(kernels: Kernels, pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
        outputs = _ConvexGIoU.fake(pointsets, polygons)
        kernels.convex_giou(pointsets.contiguous(), polygons.contiguous(), *outputs)
        return outputs

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(12, 18, device=device), torch.randn(12, 8, device=device)


_convex_giou = _ConvexGIoU()
