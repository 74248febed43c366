"""Tracking and detection in videos."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmtrack", "<1", 1), Repo("mmtrack", ">=1.0.0a0,<2", 2)]
