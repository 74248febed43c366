"""The repairs that any repo gets, a module for each kind of fault.

What repaired code calls at run time is in `mmfoundation.compat.runtime`.
"""

from mmfoundation.compat.repairs.general import (
    changed_calls,
    cuda,
    dropped_names,
    flops_scripts,
    half_precision,
    index_device,
    late_switch,
    local_rank,
    many_channels,
    mmpycocotools,
    onnx_opset,
    sampler_source,
    side_imports,
    torch_load,
)

__all__ = ["GENERAL"]

_KINDS = (
    dropped_names,
    changed_calls,
    local_rank,
    torch_load,
    cuda,
    flops_scripts,
    half_precision,
    index_device,
    late_switch,
    many_channels,
    mmpycocotools,
    onnx_opset,
    sampler_source,
    side_imports,
)
GENERAL = [repair for kind in _KINDS for repair in kind.REPAIRS]
