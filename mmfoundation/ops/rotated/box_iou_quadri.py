"""Overlaps of quadrilaterals."""

from torch import Tensor

from mmfoundation.ops.rotated._polygon_overlaps import as_rows, measure_of, polygon_overlaps

__all__ = ["box_iou_quadri"]


def box_iou_quadri(bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False) -> Tensor:
    """How much quadrilaterals overlap. There is no gradient.

    Args:
        bboxes1: (N, 8) rows of x1, y1, ..., x4, y4. The corners may go round either way, and need not be
            convex. If two edges cross, they are untwisted.
        bboxes2: (M, 8), in any floating dtype.
        mode: "iou" divides the intersection by the union, and "iof" by the area of the first.
        aligned: Whether to pair each only with the one in the same row. N must then equal M.

    Returns:
        (N, M), or (N,) if `aligned`, in the dtype of `bboxes1`.
    """
    first = as_rows("bboxes1", bboxes1, 8)
    second = as_rows("bboxes2", bboxes2, 8, beside=first)
    return polygon_overlaps(first, second, measure_of(mode), bool(aligned))
