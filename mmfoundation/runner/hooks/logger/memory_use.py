"""How much memory a run holds."""

import re
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from mmfoundation.parallel import get_dist_info

__all__ = ["memory_use"]

_STATUS = Path("/proc/self/status")


def memory_use(model: nn.Module) -> dict[str, int]:
    """MiB at the peak (`memory`) and now (`memory_allocated`), on the rank that has most. All ranks call it.

    That is what torch allocated on the model's GPU, or else the process's resident memory, which only
    Linux reports here.
    """
    device = next(model.parameters(), torch.empty(0)).device
    if device.type == "cuda":
        sizes = [torch.cuda.max_memory_allocated(device) >> 20, torch.cuda.memory_allocated(device) >> 20]
    else:
        status = _STATUS.read_text(errors="replace") if _STATUS.exists() else ""
        sizes = [int(kib) >> 10 for kib in re.findall(r"^Vm(?:HWM|RSS):\s*(\d+)", status, re.MULTILINE)]
    if len(sizes) != 2:
        return {}
    if get_dist_info()[1] > 1:
        largest = torch.tensor(sizes, device=device)
        dist.all_reduce(largest, dist.ReduceOp.MAX)
        sizes = largest.tolist()
    return {"memory": sizes[0], "memory_allocated": sizes[1]}
