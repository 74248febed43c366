"""The rotated copies of a filter, as in oriented response networks and S2ANet."""

import torch
from torch import Tensor

from mmfoundation.ops._onnx_graph import is_recording
from mmfoundation.ops._tensors import INTEGERS, check_tensor

__all__ = ["active_rotated_filter"]


def active_rotated_filter(input: Tensor, indices: Tensor) -> Tensor:
    """Make the weight of a convolution that applies each filter at every rotation.

    Args:
        input: (out, in, orientations, height, width) filters.
        indices: (orientations, height, width, rotations) integers: the place, counted from 1, to which
            each rotation moves each of a filter's entries. A rotation that does not fill every place raises
            ValueError. That is not checked on a GPU or when compiled: entries go in the order of
            their indices.

    Returns:
        (out * rotations, in * orientations, height, width).
    """
    check_tensor("input", input, ("out", "in", "orientations", "height", "width"))
    check_tensor("indices", indices, (*input.shape[2:], "rotations"), dtypes=INTEGERS, beside=input)
    filters, channels, orientations, height, width = input.shape
    rotations, entries = indices.size(3), orientations * height * width
    moves = indices.flatten(0, 2).T
    # Neither ONNX exporter knows `stable`, though ONNX's sort is.
    places, sources = moves.sort(dim=1) if is_recording() else moves.sort(dim=1, stable=True)
    if indices.is_cpu and not torch.compiler.is_compiling():
        _check_places(places)
    starts = torch.arange(0, channels * entries, max(entries, 1), device=input.device)
    rotated = input.flatten(1).index_select(1, (starts[:, None] + sources[:, None]).flatten())
    return rotated.reshape(filters * rotations, channels * orientations, height, width)


def _check_places(places: Tensor) -> None:
    """`places` is (rotations, entries), and each row is sorted."""
    for rotation, row in enumerate(places.tolist()):
        if row != list(range(1, len(row) + 1)):
            raise ValueError(
                f"each rotation in indices must hold each of 1 to {len(row)} once, "
                f"but number {rotation} holds {row}"
            )
