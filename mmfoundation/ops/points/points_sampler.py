"""Sample a cloud by position, by features or by both, as in 3DSSD."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.ops._indices import widened
from mmfoundation.ops._tensors import check_choice, check_tensor
from mmfoundation.ops.points._distances import check_cloud
from mmfoundation.ops.points.furthest_point_sample import (
    furthest_point_sample,
    furthest_point_sample_with_dist,
)

__all__ = ["PointsSampler", "calc_square_dist"]

_MODES = ("D-FPS", "F-FPS", "FS")


def calc_square_dist(point_feat_a: Tensor, point_feat_b: Tensor, norm: bool = True) -> Tensor:
    """The (B, N, M) squared distances between rows; with `norm`, the distances over the rows' length."""
    distances = torch.cdist(point_feat_a, point_feat_b)
    return distances / point_feat_a.size(-1) if norm else distances.square()


class PointsSampler(nn.Module):
    """Furthest point sampling in consecutive parts of a cloud.

    Args:
        num_point: How many to pick in each part.
        fps_mod_list: For each, "D-FPS" to go by position, "F-FPS" by position and features, or "FS" for the
            picks of F-FPS and then those of D-FPS, which makes twice as many.
        fps_sample_range_list: The index at which each part ends, or -1 for the cloud's end.
    """

    def __init__(
        self,
        num_point: Sequence[int],
        fps_mod_list: Sequence[str] = ["D-FPS"],
        fps_sample_range_list: Sequence[int] = [-1],
    ) -> None:
        super().__init__()
        lengths = len(num_point), len(fps_mod_list), len(fps_sample_range_list)
        if len(set(lengths)) > 1:
            raise ValueError(f"PointsSampler's three lists must have one length, but have {lengths}")
        for mode in fps_mod_list:
            check_choice("a mode in fps_mod_list", mode, _MODES)
        self.num_point, self.fps_mod_list = list(num_point), list(fps_mod_list)
        self.fps_sample_range_list = list(fps_sample_range_list)

    @torch.no_grad()
    def forward(self, points_xyz: Tensor, features: Tensor | None) -> Tensor:
        """Indices into the whole of the (B, N, 3) cloud, whose features are (B, C, N)."""
        check_cloud("points_xyz", points_xyz)
        picks, start = [], 0
        for count, mode, end in zip(
            self.num_point, self.fps_mod_list, self.fps_sample_range_list, strict=True
        ):
            part = slice(start, None if end == -1 else end)
            if mode != "D-FPS":
                picks.append(start + _by_features(points_xyz, features, part, count))
            if mode != "F-FPS":
                picks.append(start + furthest_point_sample(points_xyz[:, part], count))
            start = start if end == -1 else end
        return torch.cat(picks, 1)


def _by_features(points_xyz: Tensor, features: Any, part: slice, count: int) -> Tensor:
    check_tensor("features", features, (points_xyz.size(0), "C", points_xyz.size(1)), beside=points_xyz)
    rows = torch.cat(widened(points_xyz[:, part], features[:, :, part].mT), 2)
    with torch.autocast(rows.device.type, enabled=False):
        return furthest_point_sample_with_dist(calc_square_dist(rows, rows, norm=False), count)
