"""mmcv's functions that ours replace with another signature, or do without."""

from collections import OrderedDict

from mmfoundation.checkpoint import read_state_dict
from mmfoundation.checkpoint.pth_format import MapLocation

__all__ = ["get_onnxruntime_op_path", "load_checkpoint_with_prefix"]


def load_checkpoint_with_prefix(prefix: str, filename: str, map_location: MapLocation = None) -> OrderedDict:
    """`read_state_dict`, with the prefix first."""
    return read_state_dict(filename, prefix, map_location)


def get_onnxruntime_op_path() -> str:
    """Empty, which is how mmcv says that it was built without ops for ONNX Runtime."""
    return ""
