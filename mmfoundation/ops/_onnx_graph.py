"""Writing ONNX graphs from PyTorch code, for torch's default exporter and for its TorchScript one.

An op's `onnx` takes the arguments of its reference. Sizes may be symbolic there, so it never branches on one,
or passes it to `len`, `int` or `range`.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

__all__ = [
    "OUTSIDE",
    "as_size",
    "indices",
    "is_inside_function",
    "is_opset_before",
    "is_recording",
    "node",
    "translate",
    "unknown_size",
]

OUTSIDE = -4.0  # Beyond a map, as a pixel's position or as a share of its side.


def is_recording() -> bool:
    """Whether either exporter is at work. An eager call does not load `torch.onnx` to find out."""
    return (torch.compiler.is_compiling() or torch.jit.is_tracing()) and torch.onnx.is_in_onnx_export()


def is_inside_function() -> bool:
    """Whether the tracer is in the `forward` of an autograd function, whose `symbolic` then gives the graph.

    torch turns forward-mode gradients off there, and otherwise only for inference mode.
    """
    return torch.jit.is_tracing() and not (
        torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    )


def is_opset_before(version: int) -> bool:
    """Whether the graph is for an older opset. Only the TorchScript exporter writes those itself."""
    if not torch.jit.is_tracing():
        return False
    from torch.onnx._internal.torchscript_exporter._globals import GLOBALS

    return GLOBALS.export_onnx_opset_version < version


def translate(op: Any, args: Sequence[Any]) -> Any:
    """Record `op.onnx(*args)` in place of the op."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # The checks leave nothing in the graph.
        op.check(*args)
    outputs = op.onnx(*args)
    if not torch.jit.is_tracing():
        return outputs
    # The tracer runs the rest of the model on the outputs, and those of `node` are made up.
    outputs = [outputs] if isinstance(outputs, Tensor) else outputs
    return _WithTrueValues.apply(op.operator, len(args), *args, *outputs)


def node(
    kind: str, *inputs: Tensor, since: int, dtype: torch.dtype, shape: Sequence[Any], **attributes: Any
) -> Tensor:
    """An ONNX operator that torch has no function for. It needs at least the opset `since`."""
    if torch.jit.is_tracing():
        return _TracedNode.apply(inputs[0].new_zeros(shape, dtype=dtype), kind, since, attributes, *inputs)
    return torch.onnx.ops.symbolic(kind, inputs, attributes, dtype=dtype, shape=shape)


def indices(count: Any, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def as_size(number: Tensor) -> Any:
    """A tensor's one integer, as a size that the graph works out each time it runs."""
    if torch.jit.is_tracing():
        return number
    size = number.item()
    torch._check(size >= 0)
    return size


def unknown_size(like: Tensor) -> Any:
    """For the `shape` of a node whose size depends on the data. Only other nodes may read that output."""
    return 0 if torch.jit.is_tracing() else as_size(like.new_empty((), dtype=torch.int64))


class _TracedNode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stand_in: Tensor, *_: Any) -> Tensor:
        return stand_in.clone()

    @staticmethod
    def symbolic(graph: Any, stand_in: Any, kind: str, since: int, attributes: dict, *inputs: Any) -> Any:
        if graph.opset < since:
            raise ValueError(f"exporting {kind} needs opset_version={since} or more, but got {graph.opset}")
        typed = {name + ("_s" if isinstance(x, str) else "_i"): x for name, x in attributes.items()}
        return graph.op(kind, *inputs, **typed)


class _WithTrueValues(torch.autograd.Function):
    """Takes an operator, its `count` arguments, and the outputs of its translation."""

    @staticmethod
    def forward(ctx: Any, operator: Any, count: int, *values: Any) -> Any:
        return operator(*values[:count])

    @staticmethod
    def symbolic(graph: Any, operator: Any, count: int, *values: Any) -> Any:
        outputs = values[count:]
        return outputs if len(outputs) > 1 else outputs[0]
