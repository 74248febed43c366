"""Detection of rotated boxes."""

import functools
from collections.abc import Callable
from typing import Any

from mmfoundation.compat.repairs.repair import rewrite, wrap
from mmfoundation.compat.repos._record import Own, Repo
from mmfoundation.compat.repos._reppoints import FLAGS_BESIDE_POINTS

__all__ = ["RECORDS", "also_as_kld_head", "noting_levels"]

_LOST_HEAD = "its G-RepPoints config names a head that it lacks"
_REPPOINTS = "models/dense_heads/rotated_reppoints_head.py"


def also_as_kld_head(head: type) -> type:
    from mmrotate.models.builder import ROTATED_HEADS

    ROTATED_HEADS.register_module("KLDRepPointsHead", module=head)
    return head


def noting_levels(get_targets: Callable[..., Any]) -> Callable[..., Any]:
    """The assigner in that config wants to know how many of the points lie in each level."""

    @functools.wraps(get_targets)
    def note_and_get(self: Any, proposals_list: Any, *args: Any, **kwargs: Any) -> Any:
        self._level_sizes = [len(points) for points in proposals_list[0]]
        return get_targets(self, proposals_list, *args, **kwargs)

    return note_and_get


_FIRST = (
    Own("models/dense_heads/*_reppoints_head.py", FLAGS_BESIDE_POINTS, matches=2),
    Own(_REPPOINTS, wrap(_LOST_HEAD, "RotatedRepPointsHead", also_as_kld_head)),
    Own(_REPPOINTS, wrap(_LOST_HEAD, "RotatedRepPointsHead.get_targets", noting_levels)),
    Own(
        _REPPOINTS,
        rewrite(
            _LOST_HEAD,
            "assigner.assign(proposals, gt_bboxes, overlaps, $ignored, $labels)",
            "assigner.assign(proposals,"
            " *(([int(level.sum()) for level in inside_flags.split(self._level_sizes)], gt_bboxes)"
            " if type(assigner).__name__ == 'ATSSKldAssigner' else (gt_bboxes, overlaps)),"
            " $ignored, $labels)",
        ),
    ),
    Own(
        "models/dense_heads/*",
        rewrite(
            "it passes a device in the place of a dtype",
            "$generator.grid_priors($sizes, device)",
            "$generator.grid_priors($sizes, device=device)",
        ),
    ),
    Own(
        "models/dense_heads/csl_rotated_fcos_head.py",
        rewrite("it misspells separate_angle", "self.seprate_angle", "self.separate_angle"),
        matches=4,
        versions=">=0.3.1",
    ),
)

RECORDS = [Repo("mmrotate", "<1", 1, repairs=_FIRST), Repo("mmrotate", ">=1.0.0a0,<2", 2)]
