"""This process's place among the processes of a run."""

import torch.distributed as dist

__all__ = ["get_dist_info"]


def get_dist_info() -> tuple[int, int]:
    """The rank and the world size; (0, 1) when no process group has been started."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return 0, 1
