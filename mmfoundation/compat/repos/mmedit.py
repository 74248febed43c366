"""The forerunner of mmagic."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmedit", "<1", 1), Repo("mmedit", ">=1.0.0a0,<2", 2)]
