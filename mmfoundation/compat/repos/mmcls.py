"""Classification. mmpretrain took over from its version 1."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._devices import cpu_processes
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_FIRST = (
    Own("utils/distribution.py", cpu_processes("wrap_distributed_model"), versions=">=0.23.2"),
    Own(
        "apis/test.py",
        rewrite(
            "it draws through the model's wrapper, and has none on the CPU",
            "model.module.show_result",
            "getattr(model, 'module', model).show_result",
        ),
        versions=">=0.23.2",
    ),
)

RECORDS = [Repo("mmcls", "<1", 1, repairs=_FIRST), Repo("mmcls", ">=1.0.0a0,<2", 2)]
