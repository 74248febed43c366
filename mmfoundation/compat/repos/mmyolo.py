"""The YOLO family, on mmdet 3."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_POSES = Own(
    "models/dense_heads/yolox_pose_head.py",
    rewrite(  # Its configs ask for YOLOX's style, which keeps every detection.
        "it cannot infer poses, as it takes its limit from a config that nothing gives it",
        "cfg.max_per_img",
        "getattr(cfg, 'max_per_img', None)",
    ),
    matches=2,
    versions=">=0.6",
)

RECORDS = [
    Repo(
        "mmyolo",
        "<1",
        2,
        needs=("albumentations==1.3.1",),
        repairs=(_POSES,),
        fragments=("deploy/*", "*_tta.py"),
    ),
]
