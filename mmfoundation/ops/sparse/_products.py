"""Convolution and max pooling through a neighbour table."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops._indices import rows_or_zeros, widened
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import as_dtype, check_tensor
from mmfoundation.ops.sparse._neighbours import (
    Pairs,
    check_table,
    example_pairs,
)

__all__ = ["convolve_sites", "pool_sites"]


def _dense(pairs: Sequence[Tensor]) -> list[Tensor]:
    return [each.contiguous() for each in pairs[:2]]


def _in_row_order(columns: Tensor, rows: Tensor) -> Tensor:
    return torch.zeros_like(columns).index_copy(0, rows.long(), columns)


class _ConvolveSites(Op):
    name = "convolve_sites"
    differentiable = autocast = ("features", "weight")

    @staticmethod
    def reference(
        features: Tensor, weight: Tensor, table: Tensor, rows: Tensor, input_rows: Tensor
    ) -> Tensor:
        wide, weight = widened(features, weight)
        sums = wide.new_zeros(len(rows), weight.size(2))
        for inputs, matrix in zip(table, weight, strict=True):
            sums = sums + rows_or_zeros(wide, inputs) @ matrix
        return _in_row_order(sums, rows).to(features.dtype)

    @staticmethod
    def check(features: Tensor, weight: Tensor, table: Tensor, rows: Tensor, input_rows: Tensor) -> None:
        check_tensor("features", features, ("N", "C"))
        check_table(features, table, rows, input_rows, features.size(0))
        check_tensor(
            "the weight, by taps,", weight, (table.size(0), features.size(1), "out"), beside=features
        )

    @staticmethod
    def fake(features: Tensor, weight: Tensor, table: Tensor, *_: Any) -> Tensor:
        return features.new_empty(table.size(1), weight.size(2))

    @staticmethod
    def forward(kernels: Kernels, features: Tensor, weight: Tensor, *pairs: Tensor) -> Tensor:
        wide, weight = widened(features, weight)
        output = _ConvolveSites.fake(wide, weight, *pairs)
        kernels.convolve_sites(wide, weight, *_dense(pairs), output)
        return as_dtype(output, features.dtype)

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        features: Tensor,
        weight: Tensor,
        *pairs: Tensor,
    ) -> list[Tensor | None]:
        grads: list[Tensor | None] = [None, None]
        if needed[0]:
            grads[0] = _ConvolveSites.forward(kernels, grad, weight.mT, *Pairs(*pairs).reversed())
        if needed[1]:
            wide, grad = widened(features, grad)
            kernels.weight_gradient_of_sites(wide, grad, *_dense(pairs), sums := wide.new_empty(weight.shape))
            grads[1] = as_dtype(sums, weight.dtype)
        return grads

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        features, weight = torch.randn(30, 5, device=device), torch.randn(6, 5, 7, device=device)
        return features, weight, *example_pairs(device)


class _PoolSites(Op):
    name = "pool_sites"
    differentiable = ("features",)

    @staticmethod
    def reference(features: Tensor, table: Tensor, rows: Tensor, input_rows: Tensor) -> Tensor:
        inputs = rows_or_zeros(widened(features)[0], table)
        largest = inputs.detach().amax(0).clamp(min=0)
        # These terms are zero, and hand the whole gradient to every input that equals the maximum.
        ties = torch.where(inputs == largest, (inputs - inputs.detach()).nan_to_num(), 0)
        return _in_row_order(largest + ties.sum(0), rows).to(features.dtype)

    @staticmethod
    def check(features: Tensor, table: Tensor, rows: Tensor, input_rows: Tensor) -> None:
        check_tensor("features", features, ("N", "C"))
        check_table(features, table, rows, input_rows, features.size(0))

    @staticmethod
    def fake(features: Tensor, table: Tensor, *_: Any) -> Tensor:
        return features.new_empty(table.size(1), features.size(1))

    @staticmethod
    def forward(kernels: Kernels, features: Tensor, *pairs: Tensor) -> Tensor:
        (wide,) = widened(features)
        output = _PoolSites.fake(wide, *pairs)
        kernels.pool_sites(wide, *_dense(pairs), output)
        return as_dtype(output, features.dtype)

    @staticmethod
    def training_forward(kernels: Kernels, *args: Tensor) -> tuple[Tensor, list[Tensor]]:
        output = _PoolSites.forward(kernels, *args)
        return output, [output]

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Any,
        outputs: Sequence[Tensor],
        features: Tensor,
        *pairs: Tensor,
    ) -> list[Tensor]:
        floats = widened(features, outputs[0], grad)
        grad_features = torch.empty_like(floats[0])
        kernels.pool_sites_backward(*floats, *_dense(Pairs(*pairs).reversed()), grad_features)
        return [as_dtype(grad_features, features.dtype)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(30, 5, device=device), *example_pairs(device)


convolve_sites, pool_sites = _ConvolveSites(), _PoolSites()
