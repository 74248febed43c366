"""What the searches in a cloud share."""

import torch
from torch import Tensor

from mmfoundation.ops._indices import MOST_ROWS, widened
from mmfoundation.ops._tensors import check_range, check_tensor

__all__ = ["check_cloud", "first_hits", "squared_distances"]


def check_cloud(name: str, points: Tensor, like: Tensor | None = None) -> None:
    """Raise unless `points` is (B, N, 3), in the batch and on the device of `like`."""
    check_tensor(name, points, ("B" if like is None else like.size(0), "N", 3), beside=like)
    check_range(f"the number of points in {name}", points.size(0) * points.size(1), 0, MOST_ROWS)


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(B, M, N), rounded as in the kernels."""
    queries, points = widened(queries, points)
    x, y, z = ((queries[:, :, None, axis] - points[:, None, :, axis]).square() for axis in range(3))
    return x + y + z


def first_hits(hits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Where the first `count` true values lie along the last axis, and how many there are in all."""
    ranks = torch.arange(1, count + 1, device=hits.device).repeat(*hits.shape[:-1], 1)
    return torch.searchsorted(hits.cumsum(-1), ranks), hits.sum(-1, keepdim=True)
