"""An op in the form of an autograd function, which is how mmcv offers most of them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

__all__ = ["OpFunction"]


class OpFunction:
    """`apply` calls `op`, which brings its own gradient and its own ONNX graph.

    A subclass may supply `forward`, `backward` or `symbolic`, as for a `torch.autograd.Function`, and is
    then run as one. This is not derived from that class, since `torch.compile` would pass over `apply`.
    """

    op: ClassVar[Callable[..., Any]]
    symbolic: ClassVar[Callable[..., Any] | None] = None

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        has_our_forward = cls.forward.__module__ == __name__
        if has_our_forward and cls.backward is OpFunction.backward and cls.symbolic is None:
            return cls.op(*args, **kwargs)
        if has_our_forward:
            args, kwargs = _in_full(cls.op, args, kwargs), {}
        return _for_torch(cls.__name__, cls.forward, cls.backward, cls.symbolic).apply(*args, **kwargs)

    @classmethod
    def forward(cls, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """The op's result. `ctx` keeps the op's own graph, for `backward`."""
        if ctx is None or torch.jit.is_tracing():
            return cls.op(*args, **kwargs)
        inputs = [x.detach().requires_grad_() if _is_float(x) else x for x in _in_full(cls.op, args, kwargs)]
        with torch.enable_grad():
            result = cls.op(*inputs)
        ctx.op_graph = inputs, [result] if isinstance(result, Tensor) else result
        return result.detach() if isinstance(result, Tensor) else tuple(each.detach() for each in result)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """A gradient or None for each parameter of the op."""
        if not hasattr(ctx, "op_graph"):
            raise RuntimeError("a `forward` that does not call the inherited one needs its own `backward`")
        inputs, outputs = ctx.op_graph
        pairs = [(output, grad) for output, grad in zip(outputs, grads, strict=False) if output.requires_grad]
        if not pairs:
            return (None,) * len(inputs)
        ends, weights = zip(*pairs, strict=True)
        leaves = list(filter(_is_float, inputs))
        found = iter(torch.autograd.grad(ends, leaves, weights, retain_graph=True, allow_unused=True))
        return tuple(next(found) if _is_float(x) else None for x in inputs)


@functools.lru_cache
def _for_torch(name: str, *methods: Callable[..., Any] | None) -> Any:
    named = zip(("forward", "backward", "symbolic"), methods, strict=True)
    return type(name, (torch.autograd.Function,), {key: staticmethod(each) for key, each in named if each})


def _in_full(op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Every argument, by position."""
    bound = inspect.signature(op).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
