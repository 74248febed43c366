"""Joins an op's `backward` to autograd, for eager calls and for its operator alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mmfoundation.ops._operator import define, is_watched, library
from mmfoundation.ops._tensors import gradient_format

if TYPE_CHECKING:
    from mmfoundation.ops._op import Op

__all__ = ["Gradient"]


class Gradient:
    """`apply` runs the op eagerly, and records it.

    A `grad` here is a tensor, or for an op with several outputs, a sequence with one for each.
    """

    def __init__(self, op: "Op", schema: str, types: Sequence[str]) -> None:
        self._op = op
        self._lists = [i for i, kind in enumerate(types) if "List" in kind and "Tensor" in kind]
        if listed := [op.parameters[i] for i in self._lists if i in op.gradient_positions]:
            raise TypeError(f"{op.name} names the list {listed[0]} as differentiable; only a tensor can be")
        parameters, _, returned = schema[1:].rpartition(") -> ")
        self._has_several_outputs = returned.startswith("(")
        grad = "Tensor[] grad" if self._has_several_outputs else "Tensor grad"
        backward_schema = f"({grad}, bool[] needed, {parameters}) -> Tensor[]"
        self._operator = define(
            op.namespace, f"{op.name}_backward", backward_schema, self._listed, self._fake
        )
        torch.library.register_autograd(
            op.operator, self._operator_backward, setup_context=self._set_up, lib=library(op.namespace)
        )
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(self._backward)}
        self.apply = type(op.name, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]

    def _forward(self, ctx: Any, *args: Any) -> Any:
        op = self._op
        outputs, byproducts = op._run_for_training(args) if op.training_forward else (op._run(args), None)
        self._save(ctx, args, byproducts)
        return outputs

    def _set_up(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        self._save(ctx, inputs, None)

    def _save(self, ctx: Any, args: tuple[Any, ...], byproducts: Sequence[Tensor] | None) -> None:
        """Every tensor goes through `save_for_backward`, so that autograd notices if it is changed."""
        others = list(self._op.saved(*args))
        tensors, positions = [], []
        for i in self._op._tensor_positions:
            if isinstance(arg := others[i], Tensor):
                tensors.append(arg)
                positions.append(i)
                others[i] = None
        for i in self._lists:
            if others[i] is not None:
                tensors += others[i]
                others[i] = len(others[i])
        ctx.layout = others, positions, byproducts is not None
        ctx.save_for_backward(*tensors, *(byproducts or ()))

    def _restore(self, ctx: Any) -> tuple[list[Any], tuple[Tensor, ...] | None]:
        others, positions, has_byproducts = ctx.layout
        args, tensors = others.copy(), iter(ctx.saved_tensors)
        for i in positions:
            args[i] = next(tensors)
        for i in self._lists:
            if args[i] is not None:
                args[i] = [next(tensors) for _ in range(args[i])]
        return args, tuple(tensors) if has_byproducts else None

    def _backward(self, ctx: Any, *output_grads: Tensor) -> tuple[Any, ...]:
        op, is_needed = self._op, ctx.needs_input_grad
        needed = [is_needed[i] for i in op.gradient_positions]
        input_grads: list[Any] = [None] * len(is_needed)
        if any(needed):
            args, byproducts = self._restore(ctx)
            grad = output_grads if self._has_several_outputs else output_grads[0]
            # Grad mode is on only under create_graph, which the backward operator cannot serve.
            if is_watched(output_grads[0]) and not torch.is_grad_enabled():
                listed = iter(self._operator(grad, needed, *args))
                grads: Sequence[Any] = [next(listed) if need else None for need in needed]
            else:
                grads = op._run_backward(grad, needed, byproducts, args)
            if len(grads) != len(needed):
                raise ValueError(f"{op.name} must give {len(needed)} gradients, but gave {len(grads)}")
            for n, i in enumerate(op.gradient_positions):
                input_grads[i] = grads[n]
        return tuple(input_grads)

    def _operator_backward(self, ctx: Any, *output_grads: Tensor) -> tuple[Any, ...]:
        """torch wants a list of gradients for a list of tensors."""
        grads = zip(self._backward(ctx, *output_grads), ctx.needs_input_grad, strict=True)
        return tuple([None] * len(need) if isinstance(need, list) else grad for grad, need in grads)

    def _listed(self, grad: Any, needed: Sequence[bool], *args: Any) -> list[Tensor]:
        with torch.no_grad():
            grads: Any = self._op._run_backward(grad, needed, None, args)
        found = zip(self._op.gradient_positions, needed, grads, strict=True)
        return [each.contiguous(memory_format=gradient_format(args[i])) for i, need, each in found if need]

    def _fake(self, grad: Any, needed: Sequence[bool], *args: Any) -> list[Tensor]:
        wanted = [args[i] for i, need in zip(self._op.gradient_positions, needed, strict=True) if need]
        return [torch.empty_like(arg, memory_format=gradient_format(arg)) for arg in wanted]
