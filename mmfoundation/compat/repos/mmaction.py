"""Action recognition."""

from mmfoundation.compat.repos._multimodal import without_multimodal
from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [
    Repo("mmaction2", "<1", 1),
    Repo("mmaction2", ">=1.0.0a0,<2", 2, repairs=without_multimodal(">=1.2")),
]
