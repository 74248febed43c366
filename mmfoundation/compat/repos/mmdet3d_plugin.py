"""The package below `projects/` in which BEVFormer and its many descendants add to mmdet3d."""

from typing import Any

from mmfoundation.compat.repairs.general.side_imports import dispensing_with
from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._nuscenes import PICKLABLE_SETTINGS
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "old_adamw"]

_ADAMW_SETTINGS = "amsgrad", "beta1", "beta2", "lr", "weight_decay", "eps"


def old_adamw(
    params: Any, grads: Any, means: Any, squares: Any, max_squares: Any, steps: list[int], *settings: Any
) -> None:
    """torch 1.8's functional AdamW. Its caller counted the steps, and gave the settings by position."""
    import torch
    from torch.optim.adamw import adamw

    steps_before = [torch.tensor(step - 1.0) for step in steps]
    named = dict(zip(_ADAMW_SETTINGS, settings, strict=True))
    adamw(params, grads, means, squares, max_squares, steps_before, maximize=False, **named)


_DETECTRON2 = dispensing_with("it imports detectron2, which only BEVFormerV2 needs", {"detectron2"})
_ARGUMENTS = "($params, $grads, $means, $squares, $most, $steps, $amsgrad, $beta1, $beta2, $lr, $decay, $eps)"
_ADAMW = rewrite(
    "AdamW2 calls torch's functional AdamW, whose arguments have changed",
    f"F.adamw{_ARGUMENTS}",
    f"{{{{{__name__}:old_adamw}}}}{_ARGUMENTS}",
)

# Not every fork has these files.
_REPAIRS = (
    Own("dd3d/*", _DETECTRON2, matches=0),
    Own("datasets/*", PICKLABLE_SETTINGS, matches=0),
    Own("*/adamw.py", _ADAMW, matches=0),
)

RECORDS = [Repo(None, "", 1, unneeded=("detectron2",), repairs=_REPAIRS)]
