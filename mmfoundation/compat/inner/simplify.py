"""The simplifier of ONNX models that mmcv 1.2 had, and that mmdet's export of that time calls."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmfoundation.utils import StrPath, atomic_write, import_optional

__all__ = ["simplify"]


def simplify(
    model: Any,
    inputs: Sequence[Mapping[str, np.ndarray]] | None = None,
    output_file: StrPath | None = None,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    skip_shape_inference: bool = True,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    skipped_optimizers: Sequence[str] | None = None,
) -> Any:
    """Fold constants and drop idle nodes with onnxscript's optimizer, and return the new model.

    Args:
        model: A `ModelProto`, which is left as it is, or its file.
        inputs: Arrays by name. On each set, onnxruntime must give the same results as before, or
            RuntimeError is raised and nothing is written.
        output_file: Where to write the result, which may be the model's own file.
        perform_optimization: Also rewrite patterns of nodes, such as a batch norm after a convolution.
        skip_fuse_bn: Like `perform_optimization=False`, as is naming any `skipped_optimizers`.
        skip_shape_inference: Ignored, like `input_shapes`: the model's own shapes are used.
    """
    onnx, optimizer = import_optional("onnx", "onnx"), import_optional("onnxscript.optimizer", "onnx")
    original = onnx.load(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
    simpler = copy.deepcopy(original)
    if perform_optimization and not skip_fuse_bn and not skipped_optimizers:
        simpler = optimizer.optimize(simpler)
    else:
        optimizer.fold_constants(simpler)
        optimizer.remove_unused_nodes(simpler)
    if inputs:
        _check_same(original, simpler, inputs)
    if output_file is not None:
        with atomic_write(output_file, "wb") as file:
            file.write(simpler.SerializeToString())
    return simpler


def _check_same(original: Any, simpler: Any, inputs: Sequence[Mapping[str, np.ndarray]]) -> None:
    runtime = import_optional("onnxruntime", "onnx")
    before, after = (
        runtime.InferenceSession(each.SerializeToString(), providers=["CPUExecutionProvider"])
        for each in (original, simpler)
    )
    for feed in inputs:
        for output, old, new in zip(
            original.graph.output, before.run(None, feed), after.run(None, feed), strict=True
        ):
            if old.shape != new.shape or not np.allclose(old, new, rtol=1e-4, atol=1e-5, equal_nan=True):
                raise RuntimeError(f"simplifying the model changed its output {output.name!r}")
