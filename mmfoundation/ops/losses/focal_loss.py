"""Focal losses (Lin et al., 2017): cross entropy that pays less heed to what is already classified well."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import INTEGERS, accumulation_dtype, check_choice, check_range, check_tensor

__all__ = ["SigmoidFocalLoss", "SoftmaxFocalLoss", "sigmoid_focal_loss", "softmax_focal_loss"]

_REDUCTIONS = ("none", "mean", "sum")
_HALVES = (torch.float16, torch.bfloat16)


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Focal loss with one binary decision for each class, as in RetinaNet.

    With p = sigmoid(logit), a row's own class costs -alpha (1 - p)^gamma log(p), and each other class
    costs -(1 - alpha) p^gamma log(1 - p).

    Probabilities are never clamped: a wrong logit of size x costs about alpha times x, and keeps its
    gradient. NaN shows in the loss, and the mean of no rows is 0. Sums repeat their bits on every device, and
    need one number of scratch memory for each 1,024 logits.

    Args:
        input: (N, C) logits. Only they get a gradient.
        target: (N,) integer labels. C, or a negative label, is background. A label above C raises
            ValueError; on CUDA it is background, since checking would wait for the device.
        gamma: How strongly easy examples are discounted; 0 gives cross entropy.
        alpha: The balance between a row's own class and the others.
        weight: (C,) factors for whole rows, chosen by their label. Background rows weigh 1.
        reduction: "none", "sum", or "mean", which divides the sum by N.

    Returns:
        (N, C) losses or one number, in the dtype of `input`. Under autocast, a reduction is float32.
    """
    return _sigmoid(_summable(input, reduction), target, weight, float(gamma), float(alpha), reduction)


def softmax_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Focal loss over classes that exclude each other: -alpha (1 - p)^gamma log(p), for the label's p.

    The arguments are those of `sigmoid_focal_loss`, but "none" gives (N,) losses and there is no
    background. A row with a negative label costs nothing, though "mean" counts it. A label from C on
    raises ValueError; on CUDA it costs nothing.

    On CUDA, a sum needs one number of scratch memory for each block of rows.
    """
    return _softmax(_summable(input, reduction), target, weight, float(gamma), float(alpha), reduction)


def _summable(input: Tensor, reduction: str) -> Tensor:
    """Autocast takes sums in float32: a batch's loss can be too large for float16."""
    is_half = isinstance(input, Tensor) and input.dtype in _HALVES and not input.is_meta
    if is_half and reduction != "none" and torch.is_autocast_enabled(input.device.type):
        return input.float()
    return input


class _FocalLossLayer(nn.Module):
    weight: Tensor | None
    _loss: Callable[..., Tensor]

    def __init__(
        self, gamma: float, alpha: float, weight: Tensor | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        check_choice("reduction", reduction, _REDUCTIONS)
        self.gamma = gamma
        self.alpha = alpha
        self.register_buffer("weight", weight)
        self.reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return self._loss(input, target, self.gamma, self.alpha, self.weight, self.reduction)

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}, alpha={self.alpha}, reduction={self.reduction}"


class SigmoidFocalLoss(_FocalLossLayer):
    """`sigmoid_focal_loss` as a layer, with `weight` as a buffer."""

    _loss = staticmethod(sigmoid_focal_loss)


class SoftmaxFocalLoss(_FocalLossLayer):
    """`softmax_focal_loss` as a layer, with `weight` as a buffer."""

    _loss = staticmethod(softmax_focal_loss)


def _one_hot(target: Tensor, classes: int) -> Tensor:
    return target[:, None] == torch.arange(classes, device=target.device)


def _row_weights(is_own: Tensor, weight: Tensor | None, dtype: torch.dtype) -> Tensor:
    """(N,) weights: that of a row's class, or 1 where it has none."""
    if weight is None:
        return is_own.new_ones(len(is_own), dtype=dtype)
    return weight.detach().to(dtype).where(is_own, 1).prod(1)


def _scale(input: Tensor, reduction: str) -> float:
    return 1 / max(input.size(0), 1) if reduction == "mean" else 1.0


def _reduced(losses: Tensor, input: Tensor, reduction: str) -> Tensor:
    reduced = losses if reduction == "none" else losses.sum() * _scale(input, reduction)
    return reduced.to(input.dtype).contiguous()


def _kernel_arguments(
    input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
) -> tuple[Any, ...]:
    if weight is not None:
        weight = weight.to(accumulation_dtype(input)).contiguous()
    return input.contiguous(), target.long().contiguous(), weight, gamma, alpha, _scale(input, reduction)


class _FocalLoss(Op):
    """What the two ops share. Their kernels are named as they are."""

    differentiable = ("input",)

    @staticmethod
    def check(
        input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
    ) -> None:
        check_tensor("input", input, ("N", "C"))
        rows, classes = input.shape
        check_tensor("target", target, (rows,), dtypes=INTEGERS, beside=input)
        if weight is not None:
            check_tensor("weight", weight, (classes,), beside=input)
        check_range("gamma", gamma, 0, 1e6)
        check_range("alpha", alpha, -1e30, 1e30)
        check_choice("reduction", reduction, _REDUCTIONS)

    def forward(self, kernels: Kernels, *args: Any) -> Tensor:
        output = self.fake(*args)
        getattr(kernels, self.name)(*_kernel_arguments(*args), output)
        return output

    def backward(self, kernels: Kernels, grad: Tensor, needed: Sequence[bool], *args: Any) -> tuple[Tensor]:
        input, *others = _kernel_arguments(*args)
        grad_input = torch.empty_like(input)
        getattr(kernels, f"{self.name}_backward")(grad.contiguous(), input, *others, grad_input)
        return (grad_input,)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        target = torch.tensor([3, -1, 0, 18, 7, 7, 11] * 9, device=device)  # Enough rows for two threads.
        return (
            2 * torch.randn(63, 19, device=device),
            target,
            torch.rand(19, device=device),
            2.0,
            0.25,
            "none",
        )


class _SigmoidFocalLoss(_FocalLoss):
    name = "sigmoid_focal_loss"

    @staticmethod
    def reference(
        input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
    ) -> Tensor:
        logits = input.to(accumulation_dtype(input))
        is_own = _one_hot(target, input.size(1))
        wrong = torch.where(is_own, -logits, logits)
        losses = -(gamma * logsigmoid(wrong)).exp() * logsigmoid(-wrong)
        losses = torch.where(is_own, alpha * losses, (1 - alpha) * losses)
        return _reduced(losses * _row_weights(is_own, weight, logits.dtype)[:, None], input, reduction)

    @staticmethod
    def fake(input: Tensor, *others: Any) -> Tensor:
        return input.new_empty(input.shape if others[-1] == "none" else ())


class _SoftmaxFocalLoss(_FocalLoss):
    name = "softmax_focal_loss"

    @staticmethod
    def reference(
        input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
    ) -> Tensor:
        is_own = _one_hot(target, input.size(1))
        logits = input.to(accumulation_dtype(input)).where(is_own.any(1, keepdim=True), 0)
        log_hit = logits.log_softmax(1).where(is_own, 0).sum(1)
        miss = (-log_hit.expm1()).clamp(
            min=torch.finfo(logits.dtype).tiny
        )  # A root is infinitely steep at 0.
        losses = -alpha * miss**gamma * log_hit
        return _reduced(losses * _row_weights(is_own, weight, logits.dtype), input, reduction)

    @staticmethod
    def fake(input: Tensor, *others: Any) -> Tensor:
        return input.new_empty(input.shape[:1] if others[-1] == "none" else ())


_sigmoid = _SigmoidFocalLoss()
_softmax = _SoftmaxFocalLoss()
