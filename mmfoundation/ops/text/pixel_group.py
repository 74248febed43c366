"""The pixel aggregation of PANet, which gathers the pixels of each word around its kernel."""

import torch
from torch import Tensor

from mmfoundation.ops._tensors import accumulation_dtype, check_range
from mmfoundation.ops.text._flood import Image, as_image, as_labels, flood

__all__ = ["pixel_group"]


def pixel_group(
    score: Image,
    mask: Image,
    embedding: Image,
    kernel_label: Image,
    kernel_contour: Image,
    kernel_region_num: int,
    distance_threshold: float,
) -> list[list[float]]:
    """Grow labelled kernels as `contour_expand` does, but only over pixels whose embedding is near their own.

    Args:
        score: (H, W) confidences.
        mask: (H, W). The kernels grow only where this is true.
        embedding: (H, W, D). A kernel's own is the mean over its pixels before it grows.
        kernel_label: (H, W) integers, which number the kernels from 1.
        kernel_contour: (H, W). A kernel grows from those of its pixels where this is not zero.
        kernel_region_num: The number of labels, with 0.
        distance_threshold: A pixel joins a kernel if their embeddings are less far apart than this.

    Returns:
        For each label, its mean score, its number of pixels, and then the x and y of each in raster order.
        Label 0, like any other without pixels, has `[0, 0]`.
    """
    check_range("kernel_region_num", kernel_region_num, 0, 2**31 - 1)
    scores = as_image("score", score, ("H", "W"))
    labels = as_labels("kernel_label", kernel_label, scores.shape, kernel_region_num - 1)
    points = as_image("embedding", embedding, (*scores.shape, "D"))
    points = points.to(accumulation_dtype(points))
    sources = as_image("kernel_contour", kernel_contour, scores.shape).bool()
    is_open = as_image("mask", mask, scores.shape).bool()

    y, x = labels.nonzero().unbind(1)
    centres, _ = _means(points[y, x], labels[y, x], kernel_region_num)
    labels = flood(labels, sources, is_open, points, centres, float(distance_threshold))

    y, x = labels.nonzero().unbind(1)
    owners = labels[y, x]
    means, counts = _means(scores[y, x, None].double(), owners, kernel_region_num)
    pixels = torch.stack([x, y], 1)[owners.argsort(stable=True)].double().split(counts.tolist())
    return [
        [mean, float(len(own)), *own.flatten().tolist()]
        for mean, own in zip(means.flatten().tolist(), pixels, strict=False)
    ]


def _means(values: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean of the (P, D) `values` that have each label, or zeros; and how many have it."""
    sizes = labels.bincount(minlength=count)
    sums = values.new_zeros(count, values.size(1)).index_add_(0, labels, values)
    return sums / sizes.clamp(min=1)[:, None], sizes
