"""Image and video generation and restoration."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmagic", "<2", 2, needs=("albumentations==1.3.1",))]
