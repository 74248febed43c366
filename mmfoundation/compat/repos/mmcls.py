"""Classification. mmpretrain took over from its version 1."""

from mmfoundation.compat.repos._distributed import cpu_processes
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

RECORDS = [
    Repo(
        "mmcls",
        "<1",
        1,
        repairs=(Own("utils/distribution.py", cpu_processes("wrap_distributed_model"), versions=">=0.23.2"),),
    ),
    Repo("mmcls", ">=1.0.0a0,<2", 2),
]
