"""Small things that the start of a run needs."""

import getpass
import os
import random
import socket
import time

import numpy as np
import torch

from mmfoundation.parallel import get_dist_info

__all__ = ["get_host_info", "get_time_str", "set_random_seed"]


def get_host_info() -> str:
    """user@host, or the host alone where the user has no name, as in many containers."""
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError, ImportError):
        return socket.gethostname()


def get_time_str() -> str:
    """The local time as it stands in the names of logs, such as 20240131_235959."""
    return time.strftime("%Y%m%d_%H%M%S")


def set_random_seed(seed: int, deterministic: bool = False, use_rank_shift: bool = False) -> None:
    """Seed Python, numpy and torch on every device, and the hashes of processes that start later.

    Args:
        seed: From 0 to 2**32 - 1.
        deterministic: Also hold cuDNN to algorithms that give the same result every time.
        use_rank_shift: Add the rank to the seed.
    """
    seed += get_dist_info()[0] if use_rank_shift else 0
    for seed_with in (np.random.seed, random.seed, torch.manual_seed):
        seed_with(seed)
    os.environ["PYTHONHASHSEED"] = str(seed)
    if deterministic:
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True
