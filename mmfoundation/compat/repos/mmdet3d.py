"""3D detection."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [Repo("mmdet3d", "<1.1", 1), Repo("mmdet3d", ">=1.1.0a0,<2", 2)]
