"""Optical flow."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmflow", "<1", 1), Repo("mmflow", ">=1.0.0a0,<2", 2)]
