"""Convolution on the occupied sites of a grid, as in SECOND and in submanifold networks."""

import math

import torch
from torch import nn

from mmfoundation.ops._tensors import check_choice
from mmfoundation.ops.sparse._neighbours import (
    Neighbours,
)
from mmfoundation.ops.sparse._products import convolve_sites
from mmfoundation.ops.sparse._window import Sizes, SparseWindow
from mmfoundation.ops.sparse.sparse_structure import SparseConvTensor

__all__ = [
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvolution",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(SparseWindow):
    """torch's convolution, computed at the active sites alone. The weight is `(*kernel_size, in, out)`.

    Args:
        ndim: The number of spatial dimensions.
        groups: Must be 1.
        subm: Keep the input's sites.
        transposed: Be torch's transposed convolution.
        inverse: Run the pairs under `indice_key` backwards.
        indice_key: Layers with one key share the neighbour lists that the first of them makes, whatever
            their own windows. A larger kernel then uses only its first taps. Cylinder3D was trained so.
        fused_bn: Not used.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Sizes = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        fused_bn: bool = False,
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, output_padding, transposed)
        check_choice("groups", groups, (1,))
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.inverse, self.indice_key = inverse, indice_key
        self.weight = nn.Parameter(torch.empty(*self.kernel_size, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseConvTensor, but got {type(input).__name__}")
        weight = self.weight.flatten(0, -3)
        if len(weight) == 1 and self._stays_in_place():
            features, indices, shape = input.features @ weight[0], input.indices, input.spatial_shape
        else:
            found = self._neighbours(input)
            taps = len(found.pairs.table)
            features = convolve_sites(
                input.features, weight if len(weight) == taps else weight[:taps], *found.pairs
            )
            indices, shape = found.out_indices, found.out_shape
        return input.derived(features if self.bias is None else features.add_(self.bias), indices, shape)

    def _stays_in_place(self) -> bool:
        """Whether a single tap needs no neighbour lists, neither for itself nor for an inverse layer."""
        moves = max(self.stride) > 1 or any(self.padding) or any(self.output_padding)
        return self.subm or not (moves or self.inverse or self.indice_key is not None)

    def _neighbours(self, input: SparseConvTensor) -> Neighbours:
        found = input.find_indice_pair(self.indice_key)
        if self.inverse:
            if found is None:
                raise ValueError(
                    f"an inverse convolution needs an earlier layer with indice_key={self.indice_key!r}"
                )
            found = found.reversed()
        elif found is None:
            found = self._find_neighbours(input)
            if self.indice_key is not None:
                input.indice_dict[self.indice_key] = found
        if len(found.in_indices) != len(input.indices):
            raise ValueError(
                f"indice_key={self.indice_key!r} stands for {len(found.in_indices)} sites, but the input has "
                f"{len(input.indices)}; layers on different sites need different keys"
            )
        return found

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, indice_key={self.indice_key!r}"
        )


class _Sliding(SparseConvolution):
    subm = transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
    ) -> None:
        sizes = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*sizes, bias, self.subm, transposed=self.transposed, indice_key=indice_key)


class _Inverse(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        indice_key: str | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(
            self.ndim, in_channels, out_channels, kernel_size, bias=bias, inverse=True, indice_key=indice_key
        )


class SparseConv2d(_Sliding):
    """Every site that an input reaches becomes active."""

    ndim = 2


class SparseConv3d(_Sliding):
    """Every site that an input reaches becomes active."""

    ndim = 3


class SparseConv4d(_Sliding):
    """Every site that an input reaches becomes active."""

    ndim = 4


class SubMConv2d(_Sliding):
    """Keeps the input's sites and their order. Stride and padding have no effect."""

    ndim, subm = 2, True


class SubMConv3d(_Sliding):
    """Keeps the input's sites and their order. Stride and padding have no effect."""

    ndim, subm = 3, True


class SubMConv4d(_Sliding):
    """Keeps the input's sites and their order. Stride and padding have no effect."""

    ndim, subm = 4, True


class SparseConvTranspose2d(_Sliding):
    """Every site that an input reaches becomes active."""

    ndim, transposed = 2, True


class SparseConvTranspose3d(_Sliding):
    """Every site that an input reaches becomes active."""

    ndim, transposed = 3, True


class SparseInverseConv2d(_Inverse):
    """Returns to the input sites of the layer that has the same `indice_key`."""

    ndim = 2


class SparseInverseConv3d(_Inverse):
    """Returns to the input sites of the layer that has the same `indice_key`."""

    ndim = 3
