"""Overlaps of rotated boxes."""

from torch import Tensor

from mmfoundation.ops.rotated._polygon_overlaps import as_rotated, measure_of, polygon_overlaps

__all__ = ["box_iou_rotated"]


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    """How much rotated boxes overlap. There is no gradient; `diff_iou_rotated_2d` has one.

    Autocast changes nothing. Scratch memory is 112 bytes for each box, as it is for a quadrilateral.

    Args:
        bboxes1: (N, 5) rows of the centre's x and y, width, height, and an angle in radians. Further
            columns are ignored. A box that is not finite, or has a side of zero or less, overlaps nothing.
        bboxes2: (M, 5), in any floating dtype.
        mode: "iou" divides the intersection by the union, and "iof" by the area of the first box.
        aligned: Whether to pair each box only with the one in the same row. N must then equal M.
        clockwise: Whether a positive angle turns from the x axis towards the y axis, which is clockwise
            in an image.

    Returns:
        (N, M), or (N,) if `aligned`, in the dtype of `bboxes1`.
    """
    first = as_rotated("bboxes1", bboxes1, clockwise)
    second = as_rotated("bboxes2", bboxes2, clockwise, beside=first)
    return polygon_overlaps(first, second, measure_of(mode), bool(aligned))
