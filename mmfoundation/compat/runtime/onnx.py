"""`torch.onnx.export` as it was, and what the exporter offered to a repo's symbolic functions."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any
from unittest import mock

import torch

__all__ = ["cast_long", "export"]

_DROPPED = "strip_doc_string", "enable_onnx_checker", "use_external_data_format", "example_outputs"
#: The ops that mmdeploy exports as its own plugins: the module of their layers, and their class.
_PLUGINS = {
    "deform_conv": "mmfoundation.ops.deform_conv:DeformConv2dFunction",
    "modulated_deform_conv": "mmfoundation.ops.modulated_deform_conv:ModulatedDeformConv2dFunction",
    "roi_align": "mmfoundation.compat.inner.autograd:RoIAlignFunction",
    "roi_align_rotated": "mmfoundation.compat.inner.autograd:RoIAlignRotatedFunction",
}


def export(model: Any, args: Any, *rest: Any, **options: Any) -> Any:
    """Export by tracing, as torch did before it took to dynamo."""
    options = {name: value for name, value in options.items() if name not in _DROPPED}
    args = (args,) if isinstance(args, list) else args  # A list is one argument, such as a detector's images.
    trace = functools.partial(torch.onnx.export, model, args, *rest, **{"dynamo": False, **options})
    with _bound_keywords_hidden(model), _assigned_symbolics_used():
        if "autograd_inlining" in options:
            return trace()
        # Looking into autograd functions fails on mmdet's NMS, so do it only for one that has no symbolic.
        try:
            return trace(autograd_inlining=False)
        except RuntimeError as error:
            if "Couldn't export Python operator" not in str(error):
                raise
        return trace()


def cast_long(graph: Any, value: Any, non_blocking: bool = False) -> Any:
    return graph.op("Cast", value, to_i=torch.onnx.TensorProtoDataType.INT64)


@contextlib.contextmanager
def _bound_keywords_hidden(model: Any) -> Iterator[None]:
    """The repos bind keywords to `forward`. torch takes them for defaults, and passes them again."""
    forward = getattr(model, "forward", None)
    if not isinstance(forward, functools.partial):
        yield
        return
    signature = inspect.signature(forward)
    model.forward = copy = functools.partial(forward)
    parameters = [each for each in signature.parameters.values() if each.kind != each.KEYWORD_ONLY]
    vars(copy)["__signature__"] = signature.replace(parameters=parameters)
    try:
        yield
    finally:
        model.forward = forward


@contextlib.contextmanager
def _assigned_symbolics_used() -> Iterator[None]:
    """Our layers call the op directly. Send them through its class if that has been given a `symbolic`."""
    with contextlib.ExitStack() as stack:
        for name, path in _PLUGINS.items():
            if (function := resolve_name(path)).symbolic:
                module = resolve_name(f"mmfoundation.ops.{name}:")
                stack.enter_context(mock.patch.object(module, function.op.__name__, function.apply))
        yield
