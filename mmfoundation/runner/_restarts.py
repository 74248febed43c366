"""Let the workers that torchrun restarts meet on a clean slate.

torchrun's store outlives them. A rank that came back first would read its dead peer's address there, and fail
to connect until the restarts were used up. The count of restarts cannot tell the attempts apart, since each
host keeps its own.
"""

import time
import uuid
from datetime import timedelta
from typing import Any

import torch.distributed as dist

__all__ = ["fresh_meeting"]


def fresh_meeting(timeout: timedelta) -> dict[str, Any]:
    """Arguments for `init_process_group`, with a part of the store that no earlier attempt has used."""
    store, rank, world_size = next(dist.rendezvous("env://", timeout=timeout))
    names, name = dist.PrefixStore("mmfoundation", store), uuid.uuid4().hex
    if rank == 0:
        _hand_out(names, name, world_size, timeout)
    else:
        names.set(f"asks/{rank}", name)  # An answer to a question that is new cannot be old.
        name = names.get(f"answer/{name}").decode()
        names.add(f"{name}/told", 1)
    return {"store": dist.PrefixStore(name, store), "rank": rank, "world_size": world_size}


def _hand_out(names: Any, name: str, world_size: int, timeout: timedelta) -> None:
    deadline = time.monotonic() + timeout.total_seconds()
    while (told := names.add(f"{name}/told", 0)) < world_size - 1:
        if time.monotonic() > deadline:
            raise TimeoutError(f"only {told + 1} of {world_size} ranks have come within {timeout}")
        questions = names.multi_get([f"asks/{rank}" for rank in range(1, world_size)])
        names.multi_set([f"answer/{each.decode()}" for each in questions], [name] * len(questions))
        time.sleep(0.02)
