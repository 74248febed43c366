"""Optical flow."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_ON_THE_CPU = Own(
    "apis/inference.py",
    rewrite(
        "it refuses Correlation on the CPU, where mmcv had none",
        "assert not isinstance(m, Correlation), $why",
        "pass",
    ),
)

RECORDS = [
    Repo("mmflow", "<1", 1, needs=("scipy", "tensorboard"), repairs=(_ON_THE_CPU,)),
    Repo("mmflow", ">=1.0.0a0,<2", 2),
]
