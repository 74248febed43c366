"""Max pooling on the occupied sites of a grid."""

from mmfoundation.ops.sparse._products import pool_sites
from mmfoundation.ops.sparse._window import Sizes, SparseWindow
from mmfoundation.ops.sparse.sparse_structure import SparseConvTensor

__all__ = ["SparseMaxPool", "SparseMaxPool2d", "SparseMaxPool3d"]


class SparseMaxPool(SparseWindow):
    """The largest of 0 and the features in each window that holds any. Each tie gets the whole gradient."""

    def __init__(
        self,
        ndim: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        subm: bool = False,
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        found = self._find_neighbours(input)
        return input.derived(pool_sites(input.features, *found.pairs), found.out_indices, found.out_shape)


class SparseMaxPool2d(SparseMaxPool):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1
    ) -> None:
        super().__init__(2, kernel_size, stride, padding, dilation)


class SparseMaxPool3d(SparseMaxPool):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1
    ) -> None:
        super().__init__(3, kernel_size, stride, padding, dilation)
