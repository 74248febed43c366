"""Save and load models' weights, as .pth or safetensors files."""

from mmfoundation.checkpoint.load import load_checkpoint, read_checkpoint, read_state_dict
from mmfoundation.checkpoint.save import save_checkpoint
from mmfoundation.checkpoint.schemes import CheckpointLoader
from mmfoundation.checkpoint.state_dict import get_state_dict, load_state_dict, weights_to_cpu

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
