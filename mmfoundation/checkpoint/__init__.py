"""Save and load models' weights, as .pth or safetensors files."""

from mmfoundation.checkpoint.incremental import incremental_save
from mmfoundation.checkpoint.lazy import lazy_load
from mmfoundation.checkpoint.lazy_tensor import NotYetLoadedTensor
from mmfoundation.checkpoint.load import load_checkpoint, read_checkpoint, read_state_dict
from mmfoundation.checkpoint.save import save_checkpoint
from mmfoundation.checkpoint.schemes import CheckpointLoader
from mmfoundation.checkpoint.state_dict import get_state_dict, load_state_dict, weights_to_cpu

__all__ = [
    "CheckpointLoader",
    "NotYetLoadedTensor",
    "get_state_dict",
    "incremental_save",
    "lazy_load",
    "load_checkpoint",
    "load_state_dict",
    "read_checkpoint",
    "read_state_dict",
    "save_checkpoint",
    "weights_to_cpu",
]
