"""Gather the neighbourhood of each centre, for a PointNet to run on."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import INDICES, MOST_ROWS, rows_or_zeros
from mmfoundation.ops._tensors import check_tensor
from mmfoundation.ops.points._distances import first_hits
from mmfoundation.ops.points.ball_query import ball_query, cloud_of_rows
from mmfoundation.ops.points.gather_points import weighted_gather
from mmfoundation.ops.points.knn import nearest_neighbours

__all__ = ["GroupAll", "QueryAndGroup", "grouping_operation"]


def grouping_operation(
    features: Tensor,
    indices: Tensor,
    features_batch_cnt: Tensor | None = None,
    indices_batch_cnt: Tensor | None = None,
) -> Tensor:
    """From (B, C, N) features and (B, M, S) indices, the (B, C, M, S) features of those points.

    A bad index is treated as in `gather_points`.

    For stacked clouds, give the (B,) numbers of their points and of their groups. Then (N, C) features and
    (M, S) indices, which count from each cloud's start, give (M, C, S). One outside its cloud gives zeros.
    """
    if features_batch_cnt is None and indices_batch_cnt is None:
        check_tensor("indices", indices, ("B", "M", "S"), dtypes=INDICES)
        flat = weighted_gather(features, indices.flatten(1)[..., None], None, True)
        return flat.unflatten(2, indices.shape[1:])
    return _group_stacked(features, indices, features_batch_cnt, indices_batch_cnt)


def _group_stacked(features: Tensor, indices: Tensor, counts: Any, group_counts: Any) -> Tensor:
    check_tensor("features", features, ("N", "C"))
    check_tensor("indices", indices, ("M", "S"), dtypes=INDICES, beside=features)
    check_tensor("features_batch_cnt", counts, ("B",), dtypes=INDICES, beside=features)
    check_tensor("indices_batch_cnt", group_counts, counts.shape, dtypes=INDICES, beside=features)
    spans = torch.stack([counts.cumsum(0) - counts, counts], 1)
    start, size = rows_or_zeros(spans, cloud_of_rows(group_counts, len(indices))).split(1, 1)
    rows = torch.where((indices >= 0) & (indices < size), indices + start, -1)
    flat = weighted_gather(features.T[None], rows.flatten()[None, :, None], None, False)
    return flat[0].unflatten(1, indices.shape).transpose(0, 1).contiguous()


class QueryAndGroup(nn.Module):
    """Finds each centre's neighbours, and gathers their positions relative to it, and then their features.

    Args:
        max_radius: Of the ball query. None takes the nearest points instead.
        sample_num: The neighbours of each centre.
        min_radius: Of the ball query.
        use_xyz: Whether the output begins with the relative positions.
        return_grouped_xyz: Also return the neighbours' absolute positions.
        normalize_xyz: Divide the relative positions by `max_radius`.
        uniform_sample: Fill a ball that has too few points with random ones of them, not with the first.
        return_unique_cnt: Also return how many distinct neighbours there are. This needs `uniform_sample`.
        return_grouped_idx: Also return the neighbours' indices.
    """

    def __init__(
        self,
        max_radius: float | None,
        sample_num: int,
        min_radius: float = 0.0,
        use_xyz: bool = True,
        return_grouped_xyz: bool = False,
        normalize_xyz: bool = False,
        uniform_sample: bool = False,
        return_unique_cnt: bool = False,
        return_grouped_idx: bool = False,
    ) -> None:
        super().__init__()
        if return_unique_cnt and not uniform_sample:
            raise ValueError("return_unique_cnt needs uniform_sample=True")
        if normalize_xyz and max_radius is None:
            raise ValueError("normalize_xyz needs a max_radius to divide by")
        self.max_radius, self.min_radius, self.sample_num = max_radius, min_radius, sample_num
        self.use_xyz, self.normalize_xyz, self.uniform_sample = use_xyz, normalize_xyz, uniform_sample
        self.return_grouped_xyz, self.return_grouped_idx = return_grouped_xyz, return_grouped_idx
        self.return_unique_cnt = return_unique_cnt

    def forward(
        self, points_xyz: Tensor, center_xyz: Tensor, features: Tensor | None = None
    ) -> Tensor | tuple[Tensor, ...]:
        """(B, N, 3) points, (B, M, 3) centres and (B, C, N) features give (B, 3 + C, M, sample_num)."""
        if features is None and not self.use_xyz:
            raise ValueError("with use_xyz=False there must be features")
        if self.max_radius is None:
            indices = nearest_neighbours(points_xyz, center_xyz, self.sample_num)[1]
        else:
            indices = ball_query(self.min_radius, self.max_radius, self.sample_num, points_xyz, center_xyz)
        indices, distinct = _spread_evenly(indices) if self.uniform_sample else (indices, indices)

        positions = grouping_operation(points_xyz.mT, indices)
        parts = [] if features is None else [grouping_operation(features, indices)]
        if self.use_xyz:
            relative = positions - center_xyz.mT[..., None]
            parts.insert(
                0, relative / self.max_radius if self.normalize_xyz and self.max_radius else relative
            )
        grouped = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        wishes = self.return_grouped_xyz, self.return_unique_cnt, self.return_grouped_idx
        extras = [each for each, wish in zip((positions, distinct, indices), wishes, strict=True) if wish]
        return (grouped, *extras) if extras else grouped


def _spread_evenly(indices: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's distinct indices in order, and then random ones of them; and how many are distinct."""
    ordered = indices.sort().values
    is_new = ordered.diff(prepend=ordered[..., :1] - 1) != 0
    places, distinct = first_hits(is_new, indices.size(2))
    slots = torch.arange(indices.size(2), device=indices.device)
    draws = torch.randint(MOST_ROWS, indices.shape, device=indices.device) % distinct
    return ordered.gather(2, places.gather(2, torch.where(slots < distinct, slots, draws))), distinct[
        ..., 0
    ].float()


class GroupAll(nn.Module):
    """Makes the whole cloud one group, with its absolute positions first if `use_xyz`."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        """(B, N, 3) points and (B, C, N) features give (B, 3 + C, 1, N). `new_xyz` is not used."""
        if features is None:
            return xyz.mT[:, :, None]
        return (torch.cat([xyz.mT, features], 1) if self.use_xyz else features)[:, :, None]
