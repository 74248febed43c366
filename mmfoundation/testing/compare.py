"""Compare a function's outputs and gradients with an oracle's."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops.kit import Op, check_choice

__all__ = [
    "LAYOUTS",
    "TOLERANCE",
    "as_list",
    "assert_close",
    "assert_matches",
    "assert_same",
    "example_arguments",
    "relaid",
    "results",
    "with_gradients",
]

#: What `assert_close` allows each dtype, relative to the largest value.
TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}
LAYOUTS = ("reversed", "gaps", "shifted", "channels_last")


def assert_close(got: Tensor, wanted: Tensor, dtype: torch.dtype | None = None) -> None:
    """Raise unless they agree within the rounding of `dtype`, at the scale of the largest finite value."""
    dtype = dtype or got.dtype
    tolerance, smallest = TOLERANCE[dtype], torch.finfo(dtype).smallest_normal  # Below it, digits are lost.
    got, wanted = got.detach().cpu().double(), wanted.detach().cpu().double()
    scale = max(smallest, float(wanted.nan_to_num(0, 0, 0).abs().max())) if wanted.numel() else 1.0
    torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_same(got: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
    """Raise unless each pair has one dtype and shape, and its floats are close or its integers equal."""
    for a, b in zip(got, wanted, strict=True):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            raise AssertionError(f"expected {b.dtype} {tuple(b.shape)}, but got {a.dtype} {tuple(a.shape)}")
        if a.is_floating_point():
            assert_close(a, b)
        else:
            torch.testing.assert_close(a.cpu(), b.cpu(), rtol=0, atol=0)


def as_list(outputs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [outputs] if torch.is_tensor(outputs) else list(outputs)


def with_gradients(function: Callable[..., Any], *args: Any) -> list[Tensor]:
    """The outputs, then the gradient for each argument that requires one, under fixed uneven weights."""
    outputs = as_list(function(*args))
    floats = [output for output in outputs if output.requires_grad]
    leaves = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
    return [
        *outputs,
        *torch.autograd.grad(floats, leaves, [*map(_uneven_weights, floats, itertools.count())]),
    ]


def _uneven_weights(output: Tensor, shift: int) -> Tensor:
    steps = torch.arange(shift, shift + output.numel(), device=output.device)
    return (steps * 7 % 11 / 4 - 1).view(output.shape).to(output.dtype)


def assert_matches(function: Callable[..., Any], oracle: Callable[..., Any], *args: Any) -> None:
    """Compare the outputs and their gradients with those of `oracle`, which runs on the CPU."""
    on_cpu = [a.detach().cpu().requires_grad_(a.requires_grad) if torch.is_tensor(a) else a for a in args]
    ours = with_gradients(function, *args)
    first = next(each.dtype for each in ours if each.is_floating_point())
    for got, wanted in zip(ours, with_gradients(oracle, *on_cpu), strict=True):
        if got.dtype != wanted.dtype:
            raise AssertionError(f"expected {wanted.dtype}, but got {got.dtype}")
        if got.is_floating_point():
            assert_close(got, wanted, max(got.dtype, first, key=TOLERANCE.__getitem__))
        else:
            assert_same([got], [wanted])


def relaid(tensor: Tensor, layout: str | None) -> Tensor:
    """The same values under other strides: "reversed" dimensions, "gaps", "shifted" or "channels_last".

    None leaves them as they are.
    """
    if layout is None:
        return tensor
    check_choice("layout", layout, LAYOUTS)
    if layout == "reversed":
        order = list(reversed(range(tensor.dim())))
        return tensor.permute(order).contiguous().permute(order)
    if layout == "gaps":
        return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]
    if layout == "shifted":  # Contiguous, but not aligned to a vector.
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def example_arguments(
    op: Op, device: torch.device | str, dtype: torch.dtype = torch.float32, layout: str | None = None
) -> list[Any]:
    """The op's example, with the same values on every call and device. Differentiable ones require grad."""
    with torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(0)
        args = list(op.example(torch.device("cpu")))
    for i, arg in enumerate(args):
        if torch.is_tensor(arg):
            arg = arg.to(device, dtype if arg.is_floating_point() else arg.dtype, copy=True)
            args[i] = relaid(arg, layout).detach().requires_grad_(i in op.gradient_positions)
    return args


def results(op: Op, args: Sequence[Any], function: Callable[..., Any] | None = None) -> list[Tensor]:
    """The outputs of `op`, or of a `function` that stands for it, and then any gradients."""
    if op.differentiable:
        return with_gradients(function or op, *args)
    return as_list((function or op)(*args))
