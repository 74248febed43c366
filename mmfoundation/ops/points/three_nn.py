"""The three nearest points, between which PointNet++ interpolates."""

from torch import Tensor

from mmfoundation.ops._tensors import as_dtype
from mmfoundation.ops.points.knn import nearest_neighbours

__all__ = ["three_nn"]


def three_nn(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """For each of the (B, N, 3) `target` points, its three nearest of the (B, M, 3) `source` points.

    Returns:
        The (B, N, 3) distances, which have no gradient, and int32 indices. The nearest come first, and equals
        by index. A missing neighbour is infinitely far, at index 0.
    """
    squares, indices = nearest_neighbours(source, target, 3)
    return as_dtype(squares.sqrt(), target.dtype), indices
