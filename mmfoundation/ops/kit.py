"""What a downstream package needs to declare ops of its own, or to supply a kernel for one of ours."""

from mmfoundation.ops._native import Kernels, MissingKernelsError
from mmfoundation.ops._op import Op, declared_ops
from mmfoundation.ops._tensors import (
    FLOATS,
    INTEGERS,
    accumulation_dtype,
    as_pair,
    check_choice,
    check_range,
    check_tensor,
    empty_gradient,
)

__all__ = [
    "FLOATS",
    "INTEGERS",
    "Kernels",
    "MissingKernelsError",
    "Op",
    "accumulation_dtype",
    "as_pair",
    "check_choice",
    "check_range",
    "check_tensor",
    "declared_ops",
    "empty_gradient",
]
