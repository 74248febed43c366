"""PAConv's weighted sum over a bank of kernels, without gathering the whole bank for every neighbour."""

from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._indices import INDICES, as_indices, rows_or_zeros, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_dtype, check_choice, check_tensor

__all__ = ["assign_score_withk"]


def assign_score_withk(
    scores: Tensor, point_features: Tensor, center_features: Tensor, knn_idx: Tensor, aggregate: str = "sum"
) -> Tensor:
    """For each neighbour, sum over the bank its score times its feature less that of the first neighbour.

    Args:
        scores: (B, P, K, M), for P centres, K neighbours and a bank of M.
        point_features: (B, N, M, C), read at the neighbour.
        center_features: (B, N, M, C), read at the first neighbour, which is the centre itself.
        knn_idx: (B, P, K). Where either of the two indices names no point, the result is 0.
        aggregate: "sum", "avg" or "max". As in mmcv, all give the sum.

    Returns:
        (B, C, P, K).
    """
    check_choice("aggregate", aggregate, ("sum", "avg", "max"))
    return _assign_scores(scores, point_features, center_features, knn_idx)


class _AssignScores(Op):
    name = "assign_scores"
    differentiable = ("scores", "points", "centres")
    atomic_backward = True

    @staticmethod
    def reference(scores: Tensor, points: Tensor, centres: Tensor, indices: Tensor) -> Tensor:
        weights, points, centres = widened(scores, points, centres)
        is_valid = (indices >= 0) & (indices < points.size(1))
        starts = points.size(1) * torch.arange(len(points), device=points.device)[:, None, None]
        neighbour, centre = (
            rows_or_zeros(rows.flatten(0, 1), torch.where(is_valid & is_valid[..., :1], starts + at, -1))
            for rows, at in ((points, indices), (centres, indices[..., :1]))
        )
        sums = (weights[..., None] * (neighbour - centre)).sum(3)
        return sums.movedim(3, 1).to(scores.dtype).contiguous()

    @staticmethod
    def check(scores: Tensor, points: Tensor, centres: Tensor, indices: Tensor) -> None:
        check_tensor("scores", scores, ("B", "P", "K", "M"))
        check_tensor("point_features", points, (scores.size(0), "N", scores.size(3), "C"), beside=scores)
        check_tensor("center_features", centres, points.shape, beside=scores)
        check_tensor("knn_idx", indices, scores.shape[:3], dtypes=INDICES, beside=scores)

    @staticmethod
    def fake(scores: Tensor, points: Tensor, *_: Any) -> Tensor:
        return scores.new_empty(scores.size(0), points.size(3), *scores.shape[1:3])

    @staticmethod
    def forward(kernels: Kernels, scores: Tensor, points: Tensor, centres: Tensor, indices: Tensor) -> Tensor:
        floats = widened(scores, points, centres)
        sums = floats[0].new_empty(*indices.shape, points.size(3))
        kernels.assign_scores(*floats, as_indices(indices), sums)
        return _AssignScores.fake(scores, points).copy_(sums.movedim(3, 1))

    @staticmethod
    def backward(kernels: Kernels, grad: Tensor, needed: Any, *args: Tensor) -> list[Tensor]:
        wide, *floats = widened(grad.movedim(1, 3), *args[:3])
        grads = [torch.zeros_like(each) for each in floats]
        kernels.assign_scores_backward(wide, *floats, as_indices(args[3]), *grads)
        return [as_dtype(each, arg.dtype) for each, arg in zip(grads, args[:3], strict=True)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        indices = torch.randint(-1, 8, (2, 4, 3), device=device)
        return torch.randn(2, 4, 3, 2, device=device), *torch.randn(2, 2, 7, 2, 19, device=device), indices


_assign_scores = _AssignScores()
