"""Raw kernels write their results into tensors that the caller has made."""

from collections.abc import Callable

import torch
from torch import Tensor

from mmfoundation.ops._tensors import FLOATS, INTEGERS, check_tensor

__all__ = ["fill", "fill_start", "keep_sorted"]


def fill(name: str, buffer: Tensor, result: Tensor) -> None:
    """Copy a result into a buffer of its shape, on whichever device that is."""
    check_tensor(name, buffer, result.shape, dtypes=FLOATS if result.is_floating_point() else INTEGERS)
    buffer.detach().copy_(result.detach())


def fill_start(name: str, buffer: Tensor, result: Tensor) -> None:
    """The same for a buffer that may have more rows. Those stay as they are."""
    fill(name, buffer[: len(result)], result)


def keep_sorted(
    nms: Callable[[Tensor, Tensor, float], Tensor], boxes: Tensor, keep: Tensor, threshold: float
) -> int:
    """For boxes that come best first, start `keep` with the indices that `nms` keeps, and count those."""
    scores = torch.arange(len(boxes), 0, -1, dtype=torch.float32, device=boxes.device)
    kept = nms(boxes, scores, threshold)
    fill_start("keep", keep, kept)
    return len(kept)
