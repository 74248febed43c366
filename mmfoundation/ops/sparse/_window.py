"""What sparse convolution and pooling share: a window that slides over the grid."""

import operator
from collections.abc import Sequence
from typing import Any

from mmfoundation.ops._tensors import check_range
from mmfoundation.ops.sparse._neighbours import Axis, Neighbours, find_neighbours
from mmfoundation.ops.sparse.sparse_modules import SparseModule
from mmfoundation.ops.sparse.sparse_structure import SparseConvTensor

__all__ = ["Sizes", "SparseWindow"]

Sizes = int | Sequence[int]


class SparseWindow(SparseModule):
    """With `subm`, the output has the input's sites, and stride and padding give way to a centred window."""

    def __init__(
        self,
        ndim: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        subm: bool,
        output_padding: Sizes = 0,
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.ndim, self.subm, self.transposed = ndim, subm, transposed
        self.kernel_size = self._per_axis("kernel_size", kernel_size, 1)
        self.stride, self.dilation = (
            self._per_axis("stride", stride, 1),
            self._per_axis("dilation", dilation, 1),
        )
        self.padding = self._per_axis("padding", padding, 0)
        self.output_padding = self._per_axis("output_padding", output_padding, 0)

    def _per_axis(self, name: str, value: Any, least: int) -> list[int]:
        sizes = [*map(operator.index, value if isinstance(value, list | tuple) else [value] * self.ndim)]
        if len(sizes) != self.ndim:
            raise ValueError(f"{name} must be one integer or {self.ndim}, but got {value!r}")
        for size in sizes:
            check_range(name, size, least, 2**30)
        return sizes

    def _find_neighbours(self, input: SparseConvTensor) -> Neighbours:
        shape = [*map(int, input.spatial_shape)]
        if len(shape) != self.ndim:
            raise ValueError(f"spatial_shape must have {self.ndim} sizes, but is {shape}")
        axes = [self._axis(*each) for each in enumerate(shape)]
        if min(min(axis.fine, axis.coarse) for axis in axes) < 1:
            raise ValueError(f"the spatial shape {shape} is too small for {self}")
        is_transposed = self.transposed and not self.subm
        return find_neighbours(
            input.indices, int(input.batch_size), axes, keeps_sites=self.subm, transposed=is_transposed
        )

    def _axis(self, i: int, size: int) -> Axis:
        taps, stride, padding, dilation = (
            self.kernel_size[i],
            self.stride[i],
            self.padding[i],
            self.dilation[i],
        )
        if self.subm:
            return Axis(size, size, taps, 1, taps // 2 * dilation, dilation)
        overhang = (taps - 1) * dilation + 1 - 2 * padding
        if self.transposed:
            return Axis(
                (size - 1) * stride + overhang + self.output_padding[i], size, taps, stride, padding, dilation
            )
        return Axis(size, (size - overhang) // stride + 1, taps, stride, padding, dilation)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={getattr(self, name)}" for name in ("kernel_size", "stride", "padding", "dilation")
        )
