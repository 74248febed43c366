"""The YOLO family, on mmdet 3."""

from mmfoundation.compat.repos._record import Repo

__all__ = ["RECORDS"]

RECORDS = [
    Repo("mmyolo", "<1", 2, needs=("albumentations==1.3.1",), fragments=("deploy/*", "*_tta.py")),
]
