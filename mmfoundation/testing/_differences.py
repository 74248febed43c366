"""Derivatives beside finite differences, along fixed directions.

torch's `gradcheck` is either slow, or in its fast mode so tolerant that it passes some wrong derivatives.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.gradcheck import GradcheckError

from mmfoundation.ops.kit import Op
from mmfoundation.testing.compare import as_list

__all__ = ["compare_first_derivatives", "compare_second_derivatives"]

_STEP = 1e-6
_TOLERANCE = 1e-6  # Relative. The differences themselves are good to about 1e-9.


class _Trial:
    """An op as a function of its differentiable float64 arguments, with weights that sum its outputs."""

    def __init__(self, op: Op, args: Sequence[Any]) -> None:
        self._op, self._args, self._random = op, list(args), torch.Generator().manual_seed(0)
        self.positions = [i for i in op.gradient_positions if args[i] is not None]
        self.leaves = [args[i] for i in self.positions]
        self.weights = [self.direction(output).requires_grad_() for output in self.outputs(self.leaves)]

    def direction(self, like: Tensor) -> Tensor:
        """No element is near zero, so an error in any one shows."""
        draws = torch.rand(like.shape, generator=self._random, dtype=torch.float64, device="cpu") - 0.5
        return (draws + draws.sign() / 2).to(like.device)

    def outputs(self, leaves: Sequence[Tensor]) -> list[Tensor]:
        varied = dict(zip(self.positions, leaves, strict=True))
        outputs = self._op(*(varied.get(i, arg) for i, arg in enumerate(self._args)))
        return [output for output in as_list(outputs) if output.is_floating_point()]

    def gradients(self, leaves: Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
        return _gradients(self.outputs(leaves), leaves, self.weights, create_graph)

    def slopes(self, function: Callable[..., list[Tensor]], index: int, direction: Tensor) -> list[Tensor]:
        """How the results of `function` change as one leaf moves."""

        def at(step: float) -> list[Tensor]:
            leaves = [leaf + step * direction if i == index else leaf for i, leaf in enumerate(self.leaves)]
            return function([leaf.detach().requires_grad_() for leaf in leaves])

        return [(a - b).detach() / (2 * _STEP) for a, b in zip(at(_STEP), at(-_STEP), strict=True)]

    def name(self, index: int) -> str:
        return self._op.parameters[self.positions[index]]


def compare_first_derivatives(op: Op, args: Sequence[Any]) -> None:
    trial = _Trial(op, args)
    for index, gradient in enumerate(trial.gradients(trial.leaves)):
        direction = trial.direction(gradient)
        slopes = zip(trial.slopes(trial.outputs, index, direction), trial.weights, strict=True)
        terms = torch.cat([(slope * weights.detach()).flatten() for slope, weights in slopes])
        _compare(trial.name(index), (gradient * direction).sum(), terms.sum(), float(terms.norm()))


def compare_second_derivatives(op: Op, args: Sequence[Any]) -> None:
    trial = _Trial(op, args)
    gradients = trial.gradients(trial.leaves, create_graph=True)
    for index, gradient in enumerate(gradients):
        direction = trial.direction(gradient)
        got = _gradients([gradient], [*trial.leaves, *trial.weights], [direction], create_graph=False)
        # The Hessian is symmetric, and a gradient is linear in the weights.
        wanted = [
            *trial.slopes(trial.gradients, index, direction),
            *trial.slopes(trial.outputs, index, direction),
        ]
        for a, b, value in zip(got, wanted, [*gradients, *trial.outputs(trial.leaves)], strict=True):
            if b.numel():  # The differences' own error goes by the size of what they are taken of.
                _compare(trial.name(index), a, b, float(b.abs().max() + value.detach().abs().max()))


def _gradients(
    outputs: Sequence[Tensor], leaves: Sequence[Tensor], weights: Sequence[Tensor], create_graph: bool
) -> list[Tensor]:
    pairs = [(output, each) for output, each in zip(outputs, weights, strict=True) if output.requires_grad]
    if not pairs:
        return [*map(torch.zeros_like, leaves)]
    varying, their_weights = zip(*pairs, strict=True)
    options = dict(retain_graph=True, create_graph=create_graph, materialize_grads=True)
    return list(torch.autograd.grad(varying, leaves, their_weights, **options))


def _compare(name: str, got: Tensor, wanted: Tensor, scale: float) -> None:
    if not (error := float((got.detach() - wanted).abs().max())) <= _TOLERANCE * scale:
        raise GradcheckError(f"Jacobian mismatch for {name}: off by {error:.3g} at a scale of {scale:.3g}")
