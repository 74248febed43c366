"""The package below `projects/` in which BEVFormer and its many descendants add to mmdet3d."""

from mmfoundation.compat.repairs.general.side_imports import dispensing_with
from mmfoundation.compat.repos._nuscenes import PICKLABLE_SETTINGS
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_DETECTRON2 = dispensing_with("it imports detectron2, which only BEVFormerV2 needs", {"detectron2"})

# Not every fork has these files.
_REPAIRS = Own("dd3d/*", _DETECTRON2, matches=0), Own("datasets/*", PICKLABLE_SETTINGS, matches=0)

RECORDS = [Repo(None, "", 1, unneeded=("detectron2",), repairs=_REPAIRS)]
