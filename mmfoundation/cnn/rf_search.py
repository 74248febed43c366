"""A convolution that learns its dilation, from RF-Next (arxiv.org/abs/2206.06637)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmfoundation.cnn.base_module import BaseModule
from mmfoundation.utils import print_log

__all__ = ["Conv2dRFSearchOp", "searched_axes", "set_dilation"]


def searched_axes(conv: nn.Conv2d) -> list[bool]:
    """Whether the kernel's height and width can be dilated about a centre tap."""
    return [size > 1 and size % 2 == 1 for size in conv.kernel_size]


def set_dilation(conv: nn.Conv2d, dilation: Sequence[int]) -> None:
    """Change a convolution's dilation, and its padding with it."""
    conv.dilation, conv.padding = tuple(dilation), _padding(conv, dilation)


def _padding(conv: nn.Conv2d, dilation: Sequence[int]) -> tuple[int, ...]:
    axes = zip(conv.kernel_size, conv.stride, dilation, strict=True)
    return tuple((rate * (size - 1) + stride - 1) // 2 for size, stride, rate in axes)


class Conv2dRFSearchOp(BaseModule):
    """Runs one convolution at a few dilations around its own, and mixes the results by learnt weights.

    Args:
        op_layer: The convolution.
        global_config: `num_branches` is 2 for a smaller and a larger dilation, or 3 for the present one too.
            They differ from it by the fraction `exp_rate`, and stay within `mmin` and `mmax`. Each weight
            starts at `init_alphas`.
        verbose: Log each change.
    """

    def __init__(self, op_layer: nn.Conv2d, global_config: Mapping[str, Any], verbose: bool = True) -> None:
        super().__init__()
        self.op_layer, self.global_config, self.verbose = op_layer, global_config, verbose
        self.num_branches = global_config["num_branches"]
        if self.num_branches not in (2, 3):
            raise ValueError(f"num_branches must be 2 or 3, got {self.num_branches!r}")
        self.branch_weights = nn.Parameter(op_layer.weight.new_empty(self.num_branches))
        self.expand_rates()

    def forward(self, input: Tensor) -> Tensor:
        conv = self.op_layer
        outputs = (
            share
            * F.conv2d(input, conv.weight, conv.bias, conv.stride, _padding(conv, rate), rate, conv.groups)
            for share, rate in zip(self._shares(), self.dilation_rates, strict=True)
        )
        return sum(outputs, next(outputs))

    def estimate_rates(self) -> None:
        """Settle on one dilation: the weighted mean of the branches'."""
        shares = self._shares().detach().cpu().double()
        mean = shares @ torch.tensor(self.dilation_rates).double() / shares.sum()
        set_dilation(self.op_layer, [self._bounded(rate) for rate in mean.tolist()])
        self._use([self.op_layer.dilation])

    def expand_rates(self) -> None:
        """Branch out from the present dilation, with equal weights."""
        step, present = self.global_config["exp_rate"], self.op_layer.dilation
        rates = [tuple(self._bounded(rate * factor) for rate in present) for factor in (1 - step, 1 + step)]
        rates[1:1] = [present] * (self.num_branches - 2)
        axes = searched_axes(self.op_layer)
        self._use(
            [
                tuple((present, rate)[on][axis] for axis, on in enumerate(axes))
                for rate in dict.fromkeys(rates)
            ]
        )
        nn.init.constant_(self.branch_weights, self.global_config["init_alphas"])

    def _use(self, rates: list[tuple[int, ...]]) -> None:
        self.dilation_rates = rates
        if self.verbose:
            print_log(f"Dilations of {self.op_layer}: {rates}", "mmcv")

    def _shares(self) -> Tensor:
        weights = self.branch_weights[: len(self.dilation_rates)].abs()
        return weights / weights.sum()

    def _bounded(self, rate: float) -> int:
        return int(min(max(round(rate), self.global_config["mmin"]), self.global_config["mmax"]))
