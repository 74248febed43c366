"""A batch of grids of which few sites hold features."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmfoundation.ops._indices import as_indices

__all__ = ["SparseConvTensor", "scatter_nd"]


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros of that shape, with `updates` at the places that the last axis of `indices` names."""
    places = indices.reshape(-1, indices.size(-1)).long().unbind(1)
    return updates.new_zeros(*shape).index_put_(
        places, updates.reshape(len(places[0]), *shape[len(places) :])
    )


class SparseConvTensor:
    """Features at some sites of a batch of grids.

    Args:
        features: (N, C). It may be assigned to.
        indices: (N, 1 + D) integers: the sample, and then the position. If rows share a site, the first
            stands for it, and the layers pass over the others.
        spatial_shape: The D sizes of a grid.
        batch_size: The number of grids.
        grid: Not used, since no layer needs memory for the whole grid.

    Attributes:
        indice_dict: By `indice_key`, the neighbour lists that layers have made so far.
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Any = None,
    ) -> None:
        self.features, self.indices = features, as_indices(indices)
        self.spatial_shape, self.batch_size, self.grid = spatial_shape, batch_size, grid
        self.indice_dict: dict[Any, Any] = {}

    @property
    def spatial_size(self) -> int:
        return math.prod(map(int, self.spatial_shape))

    @property
    def sparity(self) -> float:
        """The share of all sites that hold features."""
        return len(self.indices) / max(self.spatial_size * int(self.batch_size), 1)

    def find_indice_pair(self, key: Any) -> Any:
        """The neighbour lists that were made under `key`, or None."""
        return None if key is None else self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        """`(B, C, *spatial_shape)`, or with the channels last; zeros where there are no features."""
        shape = [*map(int, self.spatial_shape)]
        if not channels_first:
            return scatter_nd(
                self.indices, self.features, [int(self.batch_size), *shape, self.features.size(1)]
            )
        grids = self.features.new_zeros(int(self.batch_size), self.features.size(1), *shape)
        grids.movedim(1, -1).index_put_(self.indices.long().unbind(1), self.features)
        return grids

    def derived(self, features: Tensor, indices: Tensor, spatial_shape: Sequence[int]) -> "SparseConvTensor":
        """A layer's output, which shares this tensor's batch and neighbour lists."""
        output = SparseConvTensor(features, indices, spatial_shape, self.batch_size, self.grid)
        output.indice_dict = self.indice_dict
        return output
