"""`upfirdn2d` under both its signatures. Two pads are (before, after) in mmcv 1, but (x, y) in mmcv 2."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from mmfoundation import ops
from mmfoundation.compat import version

__all__ = ["upfirdn2d"]


def upfirdn2d(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The keywords tell which signature is meant. If they do not, the generation of the repo in use does."""
    if "kernel" in kwargs or "pad" in kwargs:
        return _first_generation(input, *args, **kwargs)
    if len(args) == 4 and not kwargs and version.version_info[0] == 1:
        return _first_generation(input, *args)
    return ops.upfirdn2d(input, *args, **kwargs)


def _first_generation(
    input: Tensor,
    kernel: Tensor,
    up: int | Sequence[int] = 1,
    down: int | Sequence[int] = 1,
    pad: int | Sequence[int] = (0, 0),
) -> Tensor:
    if not isinstance(pad, int) and len(pad) == 2:
        pad = (*pad, *pad)
    return ops.upfirdn2d(input, kernel, up, down, pad)
