"""Classification and pretraining, on mmengine."""

from mmfoundation.compat.repos._multimodal import without_multimodal
from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmpretrain", "<2", 2, repairs=without_multimodal(">=1.0.0rc8"), fragments=("*/_*.py",))]
