"""The mean and spread of a stream of values, over all ranks."""

import functools
import math
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from mmfoundation.parallel.process_group import get_dist_info

__all__ = ["RunningMoments"]


class _Moments(NamedTuple):
    size: int = 0
    center: float = 0.0
    squares: float = 0.0  # of the distances from the center; raw squares would cancel around a large mean

    def merged(self, other: "_Moments") -> "_Moments":
        if not other.size:
            return self
        size, gap = self.size + other.size, other.center - self.center
        share = other.size / size
        return _Moments(
            size, self.center + gap * share, self.squares + other.squares + self.size * share * gap * gap
        )

    def mean(self) -> Tensor:
        return _scalar(self.center if self.size else math.nan)

    def std(self) -> Tensor:
        return _scalar(math.sqrt(self.squares / (self.size - 1)) if self.size > 1 else math.nan)


class RunningMoments:
    """The mean and unbiased standard deviation of all values seen, as float64 scalars on the CPU.

    They are NaN while there are too few values. In a process group every rank must call `update`, with an
    empty batch if it has none. A batch with NaN or infinity raises ValueError on every rank, and is not
    counted.
    """

    def __init__(self) -> None:
        self._seen = _Moments()

    @property
    def count(self) -> int:
        return self._seen.size

    @property
    def mean(self) -> Tensor:
        return self._seen.mean()

    @property
    def std(self) -> Tensor:
        return self._seen.std()

    def update(self, batch: Any) -> tuple[Tensor, Tensor]:
        """Count the elements of a tensor, array or list, and return their mean and standard deviation.

        In a process group every rank must call this, and the batch is that of all ranks together.
        """
        values = torch.as_tensor(batch, dtype=torch.float64, device="cpu").detach()
        mean = values.mean()
        own = _Moments(values.numel(), mean.item(), (values - mean).square().sum().item())
        shares = [own] * get_dist_info()[1]
        if len(shares) > 1:
            dist.all_gather_object(shares, own)
        pooled = functools.reduce(_Moments.merged, shares, _Moments())
        if not math.isfinite(pooled.squares):
            raise ValueError("the batch holds NaN or infinity, and was not counted")
        self._seen = self._seen.merged(pooled)
        return pooled.mean(), pooled.std()


def _scalar(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float64, device="cpu")
