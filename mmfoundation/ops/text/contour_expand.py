"""The expansion of PSENet, which grows the kernels of words until they meet."""

import math

import torch

from mmfoundation.ops.text._flood import Image, as_image, as_labels, flood

__all__ = ["contour_expand"]


def contour_expand(
    kernel_mask: Image, internal_kernel_label: Image, min_kernel_area: int, kernel_num: int
) -> list[list[int]]:
    """Grow labelled kernels over a mask, breadth first, to the four neighbours of each pixel.

    A pixel that two kernels reach together goes to the one whose starting pixel is first in raster order.
    This runs on the CPU, wherever the inputs are.

    Args:
        kernel_mask: (K, H, W) masks, from the widest to the narrowest. The kernels grow over the first in one
            stage, and not at all if it is the only one. The paper takes the masks in turn, but published
            scores were measured this way.
        internal_kernel_label: (H, W) integers, which number the kernels from 1.
        min_kernel_area: Kernels with fewer pixels vanish.
        kernel_num: No label is higher.

    Returns:
        The label of each pixel, or 0, row by row.
    """
    masks = as_image("kernel_mask", kernel_mask, ("K", "H", "W"))
    labels = as_labels("internal_kernel_label", internal_kernel_label, masks.shape[1:], kernel_num)
    areas = labels.flatten().bincount()
    if (is_small := areas < min_kernel_area).any():
        labels = labels.masked_fill(is_small[labels], 0)
    if len(masks) > 1:
        nowhere = (labels.new_empty(*shape, 0, dtype=torch.float32) for shape in (labels.shape, areas.shape))
        labels = flood(labels, labels.bool(), masks[0].bool(), *nowhere, math.inf)
    return labels.tolist()
