"""A bias, an activation, a gain and a clamp in one step."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from mmfoundation.ops._tensors import check_choice
from mmfoundation.ops.generative._rectifier import as_limit, biased, clamped, rectify

__all__ = ["bias_act"]

#: The slopes below zero of the activations that the kernels compute.
_SLOPES = {"linear": 1.0, "relu": 0.0, "lrelu": 0.2}
_CURVES: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "elu": F.elu,
    "selu": F.selu,
    "softplus": F.softplus,
    "swish": F.silu,
}
_ACTIVATIONS = (*_SLOPES, *_CURVES)
_HALVING_THE_POWER = ("relu", "lrelu", "swish")


def bias_act(
    input: Tensor,
    bias: Tensor | None = None,
    dim: int = 1,
    act: str = "linear",
    alpha: float | None = None,
    gain: float | None = None,
    clamp: float | None = None,
    use_custom_op: bool = True,
) -> Tensor:
    """`(gain * act(input + bias)).clamp(-clamp, clamp)`, in the dtype of `input`.

    Args:
        input: Of any shape.
        bias: (input.shape[dim],), or None.
        dim: The dimension that `bias` runs along.
        act: "linear", "relu" or "lrelu", which take one kernel; or "tanh", "sigmoid", "elu", "selu",
            "softplus" or "swish", which are torch's.
        alpha: The slope of "lrelu" below zero, 0.2 by default. The others ignore it.
        gain: By default √2 for "relu", "lrelu" and "swish", and else 1.
        clamp: The largest magnitude of the result, or None for any.
        use_custom_op: False computes it in plain PyTorch.
    """
    check_choice("act", act, _ACTIVATIONS)
    if gain is None:
        gain = math.sqrt(2) if act in _HALVING_THE_POWER else 1
    slope = alpha if act == "lrelu" and alpha is not None else _SLOPES.get(act, 1)
    args = input, bias, dim, float(slope), float(gain), as_limit(clamp)
    if use_custom_op and act in _SLOPES:
        return rectify(*args)
    rectify.check(*args)
    if act in _SLOPES:
        return rectify.reference(*args)
    output = _CURVES[act](biased(input, bias, dim))
    return clamped(output if gain == 1 else output * float(gain), as_limit(clamp)).to(input.dtype)
