"""Take the features of points by index."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import INDICES, MOST_ROWS, as_indices, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_dtype, check_range, check_tensor, widened_like

__all__ = ["gather_points", "weighted_gather"]


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """From (B, C, N) features and (B, M) indices, the (B, C, M) features of those points.

    An index that names no point is a ValueError on the CPU. On CUDA it gives zeros, to spare a wait.
    """
    check_tensor("indices", indices, ("B", "M"), dtypes=INDICES)
    return weighted_gather(features, indices[..., None], None, True)


class _WeightedGather(Op):
    """Sums of features under (B, M, K) weights. Without `strict`, a bad index gives zeros on any device."""

    name = "gather_points"
    differentiable = ("features",)
    atomic_backward = True

    @staticmethod
    def reference(features: Tensor, indices: Tensor, weights: Tensor | None, strict: bool) -> Tensor:
        (wide,) = widened(features)
        count, channels = features.size(2), features.size(1)
        places = torch.where((indices >= 0) & (indices < count), indices, count).long().flatten(1)
        terms = nn.functional.pad(wide, (0, 1)).gather(2, places[:, None].expand(-1, channels, -1))
        terms = terms.unflatten(2, indices.shape[1:])
        return (terms if weights is None else terms * weights[:, None].to(wide)).sum(3).to(features.dtype)

    @staticmethod
    def check(features: Tensor, indices: Tensor, weights: Tensor | None, strict: bool) -> None:
        check_tensor("features", features, ("B", "C", "N"))
        check_range("the number of points", features.size(2), 0, MOST_ROWS - 1)
        shape = features.size(0), "M", 1 if weights is None else "K"
        check_tensor("indices", indices, shape, dtypes=INDICES, beside=features)
        if weights is not None:
            check_tensor("weight", weights, indices.shape, beside=features)

    @staticmethod
    def fake(features: Tensor, indices: Tensor, *_: Any) -> Tensor:
        return features.new_empty(*features.shape[:2], indices.size(1))

    @staticmethod
    def forward(kernels: Kernels, features: Tensor, indices: Tensor, weights: Any, strict: bool) -> Tensor:
        (wide,) = widened(features)
        output = _WeightedGather.fake(wide, indices)
        kernels.gather_points(wide, as_indices(indices), _like(wide, weights), strict, output)
        return as_dtype(output, features.dtype)

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Any, features: Tensor, indices: Tensor, weights: Any, _: bool
    ) -> tuple[Tensor]:
        (wide,) = widened(grad)
        grad_features = wide.new_empty(features.shape)
        kernels.gather_points_backward(wide, as_indices(indices), _like(wide, weights), grad_features)
        return (as_dtype(grad_features, features.dtype),)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        indices = torch.randint(9, (2, 13, 3), dtype=torch.int32, device=device)
        return torch.randn(2, 5, 9, device=device), indices, torch.rand(2, 13, 3, device=device), True


def _like(features: Tensor, weights: Tensor | None) -> Tensor | None:
    return None if weights is None else widened_like(weights, features)


weighted_gather = _WeightedGather()
