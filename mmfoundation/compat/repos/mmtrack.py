"""Tracking and detection in videos."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_FIRST = (
    Own(
        "datasets/pipelines/transforms.py",
        rewrite(
            "numpy no longer takes an array of one element for a number",
            "np.split(bbox, 4, axis=-1)",
            "np.reshape(bbox, 4)",
        ),
        versions=">=0.10",
    ),
    Own(
        "models/trackers/tracktor_tracker.py",
        rewrite(
            "torch no longer indexes a CPU tensor with indices on a GPU",
            "ids[valid_inds]",
            "ids[valid_inds.to(ids.device)]",
        ),
        matches=2,
        versions=">=0.9",
    ),
)

RECORDS = [
    Repo("mmtrack", "<1", 1, repairs=_FIRST, fragments=("*_base.py",)),
    Repo("mmtrack", ">=1.0.0a0,<2", 2),
]
