"""Batch normalisation over all the processes of a group, on any device and backend."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _NormBase

from mmfoundation.ops._tensors import accumulation_dtype, as_dtype, check_choice, check_tensor

__all__ = ["SyncBatchNorm"]


class SyncBatchNorm(_NormBase):
    """Normalises (N, C, ...) inputs with the statistics of all ranks. In configs, its type is "MMSyncBN".

    Every rank must run the forward and the backward, even with an empty batch. Without a process group this
    is plain batch normalisation. The weight starts uniform between 0 and 1.

    The ranks exchange data once in each pass. A step in which no rank has data changes no buffer. The
    gradients of the weight and the bias are means over the ranks. Training has no second derivative.

    Args:
        num_features: C. This, `eps`, `momentum`, `affine` and `track_running_stats` are as in torch.
        group: The process group; None is all processes.
        stats_mode: "default" counts each rank that has data equally, and "N" by its batch size.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        group: Any = None,
        stats_mode: str = "default",
    ) -> None:
        check_choice("stats_mode", stats_mode, ("default", "N"))
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.group = group
        self.stats_mode = stats_mode

    @property
    def group_size(self) -> int:
        return dist.get_world_size(self.group) if dist.is_available() and dist.is_initialized() else 1

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.affine:
            nn.init.uniform_(self.weight)

    def _check_input_dim(self, input: Tensor) -> None:
        others = ["*"] * (getattr(input, "ndim", 2) - 2)
        check_tensor("input", input, ("N", self.num_features, *others))

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        dtype = accumulation_dtype(input)
        weight, bias = _cast(dtype, self.weight, self.bias)
        if self._is_plain_batch_norm(input):
            if self.training and self.num_batches_tracked is not None:
                self.num_batches_tracked.add_(1)
            statistics = self.running_mean, self.running_var
            return F.batch_norm(input, *statistics, weight, bias, True, self.momentum or 0.0, self.eps)
        if not self.training and self.running_mean is not None:
            mean, variance = _cast(dtype, self.running_mean, self.running_var)
            return F.batch_norm(input, mean, variance, weight, bias, eps=self.eps)

        mean, variance, count, share = self._statistics(input.detach())
        if self.training and self.track_running_stats:
            self._track(mean, variance, count)
        mean, variance = _cast(dtype, mean, variance)
        return _Normalise.apply(
            input, weight, bias, mean, variance, share, self.eps, self.group, self.group_size
        )

    def _is_plain_batch_norm(self, input: Tensor) -> bool:
        """Whether torch's own layer does the same, with one kernel for our several."""
        running = self.running_mean
        fits = running is None or (
            self.training and self.track_running_stats and running.dtype == input.dtype
        )
        is_wide = input.dtype == accumulation_dtype(input)  # See the backward pass below.
        has_variance = input.numel() > self.num_features
        return fits and is_wide and has_variance and self.momentum is not None and self.group_size == 1

    def _statistics(self, input: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The group's mean, variance and number of values; and the share in them of one value here."""
        count = input.numel() // max(self.num_features, 1)
        votes = 0 if count == 0 else input.size(0) if self.stats_mode == "N" else 1
        mean, variance = _moments(input.to(accumulation_dtype(input)))
        if self.group_size == 1:
            return mean, variance, mean.new_full((), count), mean.new_full((), 1 / max(count, 1))
        # In float64 the mean square holds the variance without loss, so one exchange is enough.
        mean, variance = mean.double(), variance.double()
        ones = mean.new_ones(1)
        sums = torch.cat([mean, variance.addcmul(mean, mean), ones, ones * (count / max(votes, 1))]) * votes
        dist.all_reduce(sums, group=self.group)
        all_votes = sums[-2].clamp(min=1)
        mean, square = (sums[:-2] / all_votes).view(2, -1)
        return mean, (square - mean * mean).clamp(min=0), sums[-1].round(), votes / max(count, 1) / all_votes

    def _track(self, mean: Tensor, variance: Tensor, count: Tensor) -> None:
        buffers: Any = self.running_mean, self.running_var, self.num_batches_tracked
        running_mean, running_var, batches = buffers
        batches += count > 0
        rate = (count > 0).to(mean.dtype)
        rate = rate / batches.clamp(min=1) if self.momentum is None else rate * self.momentum
        unbiased = variance * (count / (count - 1).clamp(min=1))
        for running, value in ((running_mean, mean), (running_var, unbiased)):
            running += rate * (value - running)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, stats_mode={self.stats_mode}"


def _cast(dtype: torch.dtype, *tensors: Tensor | None) -> list[Any]:
    return [None if tensor is None else as_dtype(tensor, dtype) for tensor in tensors]


def _moments(input: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel, or zeros if there are no values."""
    if not input.numel():
        return input.new_zeros(input.size(1)), input.new_zeros(input.size(1))
    if torch.compiler.is_compiling() or not (input.is_cpu or input.is_cuda):
        variance, mean = torch.var_mean(input, [0, *range(2, input.dim())], correction=0)
        return mean, variance
    return torch.batch_norm_update_stats(input, None, None, 0.0)  # Batch norm's own kernel is much faster.


class _Normalise(torch.autograd.Function):
    """Applies the group's statistics. The backward also follows the input's part in them."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        mean: Tensor,
        variance: Tensor,
        share: Tensor,
        eps: float,
        group: Any,
        group_size: int,
    ) -> Tensor:
        ctx.save_for_backward(input, weight, mean, (variance + eps).rsqrt(), share)
        ctx.eps, ctx.group, ctx.group_size = eps, group, group_size
        return F.batch_norm(input, mean, variance, weight, bias, eps=eps) if input.numel() else input.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, mean, inverse_std, share = ctx.saved_tensors
        gain = inverse_std if weight is None else inverse_std * weight
        # Of the gradient times the normalised input, and of the gradient.
        sums = mean.new_zeros(2, len(mean))
        if input.numel():
            # Given half tensors on CUDA, torch's sums are only about as exact as a half.
            args = *_cast(mean.dtype, grad, input), gain, None, None, mean, inverse_std, True, ctx.eps
            sums = torch.stack(torch.ops.aten.native_batch_norm_backward(*args, [False, True, True])[1:])
        if ctx.group_size > 1:
            dist.all_reduce(sums, group=ctx.group)

        slope, shift = -share.to(sums.dtype) * gain * sums
        slope = slope * inverse_std
        shift, slope, gain = (
            each.view(-1, *[1] * (input.dim() - 2)) for each in (shift - slope * mean, slope, gain)
        )
        grad_input = torch.addcmul(shift, input, slope).addcmul_(grad, gain).to(input.dtype)
        # The mean over the ranks, which averaging in DistributedDataParallel leaves as it is.
        grad_weight, grad_bias = (None, None) if weight is None else sums / ctx.group_size
        return grad_input, grad_weight, grad_bias, *[None] * 6
