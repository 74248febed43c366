"""What the default process group can carry."""

import torch.distributed as dist

__all__ = ["device_for_collectives"]


def device_for_collectives() -> str:
    """The CPU if the group serves it, and else its accelerator. The group's backend may have no name."""
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    return "cpu" if "cpu" in devices else devices[0]
