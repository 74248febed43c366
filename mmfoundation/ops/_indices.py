"""What the ops that take or return rows by index share."""

import torch
from torch import Tensor

from mmfoundation.ops._tensors import as_dtype

__all__ = ["INDICES", "MOST_ROWS", "as_indices", "rows_or_zeros", "widened"]

INDICES = (torch.int32, torch.int64)
MOST_ROWS = 2**31 - 1


def widened(*tensors: Tensor) -> list[Tensor]:
    """Contiguous, and all in float64 if one is, else in float32."""
    dtype = torch.float64 if any(each.dtype == torch.float64 for each in tensors) else torch.float32
    return [as_dtype(each, dtype).contiguous() for each in tensors]


def as_indices(tensor: Tensor) -> Tensor:
    """Contiguous int32. An index that is too large for that stays too large, and does not wrap round."""
    if tensor.dtype == torch.int64:
        tensor = tensor.clamp(-MOST_ROWS, MOST_ROWS)
    return as_dtype(tensor, torch.int32).contiguous()


def rows_or_zeros(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, with zeros where an index names no row."""
    padded = torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])])
    return padded[torch.where((indices >= 0) & (indices < len(rows)), indices, len(rows)).long()]
