"""The repairs that any repo gets, a module for each kind of fault.

What repaired code calls at run time is in `mmfoundation.compat.runtime`.
"""

from mmfoundation.compat.repairs.general import (
    changed_calls,
    cuda,
    dropped_names,
    index_device,
    late_switch,
    local_rank,
    mmpycocotools,
    onnx_opset,
    torch_load,
)

__all__ = ["GENERAL"]

_KINDS = (
    dropped_names,
    changed_calls,
    local_rank,
    torch_load,
    cuda,
    index_device,
    late_switch,
    mmpycocotools,
    onnx_opset,
)
GENERAL = [repair for kind in _KINDS for repair in kind.REPAIRS]
