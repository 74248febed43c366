"""Text detection and recognition."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmocr", "<1", 1), Repo("mmocr", ">=1.0.0a0,<2", 2, fragments=("*/_base_*.py",))]
