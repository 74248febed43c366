"""Export of the other toolboxes' models."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmdeploy", "<1", 1), Repo("mmdeploy", ">=1.0.0a0,<2", 2)]
