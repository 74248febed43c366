"""Seeding the workers of a DataLoader."""

__all__ = ["worker_init_fn"]


def worker_init_fn(worker_id: int, num_workers: int, rank: int, seed: int) -> None:
    """Seed Python, numpy and torch with a number that no other worker of any rank gets.

    That number is `seed + rank * num_workers + worker_id`.
    """
    import random

    import numpy as np
    import torch

    own_seed = seed + rank * num_workers + worker_id
    random.seed(own_seed)
    torch.manual_seed(own_seed)
    np.random.seed(own_seed % 2**32)  # numpy takes no more
