"""What training code needs, under the one name where it looks for it."""

from mmfoundation.checkpoint import (
    CheckpointLoader,
    get_state_dict,
    load_checkpoint,
    load_state_dict,
    save_checkpoint,
    weights_to_cpu,
)
from mmfoundation.cnn import BaseModule, ModuleDict, ModuleList, Sequential
from mmfoundation.parallel import get_dist_info

__all__ = [
    "BaseModule",
    "CheckpointLoader",
    "ModuleDict",
    "ModuleList",
    "Sequential",
    "get_dist_info",
    "get_state_dict",
    "load_checkpoint",
    "load_state_dict",
    "save_checkpoint",
    "weights_to_cpu",
]
