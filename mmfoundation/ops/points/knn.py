"""The nearest points to each of some others."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import MOST_ROWS, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    accumulation_dtype,
    check_range,
    check_tensor,
)
from mmfoundation.ops.points._distances import check_cloud, squared_distances

__all__ = ["knn", "nearest_neighbours"]

_DISTANCES_AT_ONCE = 2**24


def knn(k: int, xyz: Tensor, center_xyz: Tensor | None = None, transposed: bool = False) -> Tensor:
    """Find the `k` nearest points of each centre: the nearest first, and equals by index.

    Args:
        k: If a cloud has fewer finite points, the places that are left hold 0.
        xyz: (B, N, 3) points. Rows of another width, such as DGCNN's features, are searched in plain PyTorch.
        center_xyz: (B, M, 3) centres. By default, the points themselves.
        transposed: Whether those two are (B, 3, N) and (B, 3, M) instead.

    Returns:
        (B, k, M) int32 indices.
    """
    clouds = [xyz, xyz if center_xyz is None else center_xyz]
    if transposed:
        for name, cloud in zip(("xyz", "center_xyz"), clouds, strict=True):
            check_tensor(name, cloud, ("B", "C", "N"))
        clouds = [cloud.mT for cloud in clouds]
    return nearest_neighbours(clouds[0], clouds[1], k)[1].mT.contiguous()


def nearest_neighbours(xyz: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The (B, M, k) squared distances, in at least float32, and indices. A missing neighbour is (inf, 0)."""
    check_tensor("the points", xyz, ("B", "N", "C"))
    check_tensor("the queries", queries, (xyz.size(0), "M", xyz.size(2)), beside=xyz)
    if xyz.size(2) != 3:
        return _in_feature_space(xyz.detach(), queries.detach(), k)
    return _nearest_neighbours(xyz.detach(), queries.detach(), k)


def _in_feature_space(rows: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    rows, queries = widened(rows, queries)
    parts = queries.split(_DISTANCES_AT_ONCE // max(rows.size(0) * rows.size(1), 1) + 1, 1)
    squares, indices = zip(*(_least(torch.cdist(part, rows).square_(), k) for part in parts), strict=True)
    return torch.cat(squares, 1), torch.cat(indices, 1)


def _least(squares: Tensor, k: int) -> tuple[Tensor, Tensor]:
    padded = nn.functional.pad(squares.nan_to_num(math.inf, math.inf), (0, k), value=math.inf)
    squares, indices = padded.topk(k, largest=False)
    return squares, (indices * squares.isfinite()).int()


class _NearestNeighbours(Op):
    name = "nearest_neighbours"

    @staticmethod
    def reference(xyz: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        squares = squared_distances(queries, xyz).nan_to_num(math.inf, math.inf)
        squares, indices = nn.functional.pad(squares, (0, k), value=math.inf).sort(stable=True)
        return squares[..., :k].contiguous(), (indices * squares.isfinite())[..., :k].int()

    @staticmethod
    def check(xyz: Tensor, queries: Tensor, k: int) -> None:
        check_cloud("the points", xyz)
        check_cloud("the queries", queries, xyz)
        check_range("k", k, 0, MOST_ROWS)

    @staticmethod
    def fake(xyz: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        shape, dtype = (*queries.shape[:2], k), torch.promote_types(accumulation_dtype(xyz), queries.dtype)
        return xyz.new_empty(shape, dtype=dtype), xyz.new_empty(shape, dtype=torch.int32)

    @staticmethod
    def forward(kernels: Kernels, xyz: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        outputs = _NearestNeighbours.fake(xyz, queries, k)
        kernels.nearest_neighbours(*widened(xyz, queries), *outputs)
        return outputs

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 70, 3, device=device), torch.randn(2, 9, 3, device=device), 4


_nearest_neighbours = _NearestNeighbours()
