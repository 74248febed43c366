"""The augmentations of mmocr and others. Its last release uses names that numpy 2 has dropped."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("imgaug", "<0.5", None)]
