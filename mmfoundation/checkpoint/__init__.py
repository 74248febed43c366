"""Save and load models' weights, as .pth or safetensors files."""

from .load import load_checkpoint, read_checkpoint, read_state_dict
from .save import save_checkpoint
from .schemes import CheckpointLoader
from .state_dict import get_state_dict, load_state_dict, weights_to_cpu

__all__ = [
    "CheckpointLoader",
    "get_state_dict",
    "load_checkpoint",
    "load_state_dict",
    "read_checkpoint",
    "read_state_dict",
    "save_checkpoint",
    "weights_to_cpu",
]
