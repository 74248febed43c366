"""Carry features from a sparse cloud to a denser one, as in PointNet++."""

from torch import Tensor

from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.points.gather_points import weighted_gather

__all__ = ["three_interpolate"]


def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    """The weighted sum of three points' features. A bad index is treated as in `gather_points`.

    Args:
        features: (B, C, M).
        indices: (B, N, 3), as `three_nn` gives them.
        weight: (B, N, 3). They are not normalised here, and get no gradient.

    Returns:
        (B, C, N).
    """
    check_tensor("weight", weight, ("B", "N", 3))
    return weighted_gather(features, indices, weight.detach(), True)
