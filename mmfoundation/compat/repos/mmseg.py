"""Semantic segmentation."""

from mmfoundation.compat.repos._devices import DEFAULT_DEVICE, cpu_processes
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

RECORDS = [
    Repo(
        "mmsegmentation",
        "<1",
        1,
        repairs=(
            Own("utils/util_distribution.py", cpu_processes("build_ddp"), versions=">=0.25"),
            Own("apis/train.py", DEFAULT_DEVICE, versions=">=0.25"),
        ),
    ),
    Repo("mmsegmentation", ">=1.0.0a0,<2", 2, needs=("ftfy", "regex")),  # for its tokenizer
]
