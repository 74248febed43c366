"""One declaration gives an op its schema, gradient, autocast rule, compile support and fallback."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.overrides import handle_torch_function, has_torch_function

from mmfoundation.ops._native import kernels_for
from mmfoundation.ops._onnx_graph import translate
from mmfoundation.ops._tensors import gradient_format

__all__ = ["OPS", "Op", "is_under_function_mode"]

OPS: dict[str, "Op"] = {}
"""Every declared op, by name."""

_LIBRARY = torch.library.Library("mmfoundation", "FRAGMENT")
_PLAIN = (Tensor, torch.nn.Parameter)
_warned_devices: set[str] = set()


class Op:
    """Subclass this, write the static methods below, and make one instance, which is then the op.

    The op is registered as `torch.ops.mmfoundation.<name>`, with the signature of `reference`. All the
    other methods take the same arguments, after any of their own. The first must be a tensor.

    - `reference(*args)`: the op in plain PyTorch. It is the tests' oracle, serves devices without
      kernels, and gives second derivatives.
    - `check(*args)`: raises ValueError or TypeError for whatever the kernels must not be given.
    - `fake(*args)`: empty outputs of the right shapes.
    - `forward(kernels, *args)`: allocates the outputs and has the kernels fill them.
    - `backward(kernels, grad, needed, *args)`: for an op with one output, a gradient for each
      name in `differentiable`. It may be None where its entry in `needed` is false.
    - `example(device)`: small arguments, for `mmfoundation doctor`.
    - `onnx(*args)`, optional: the op in PyTorch that `torch.onnx.export` can translate at any size.
    """

    name: ClassVar[str]
    differentiable: ClassVar[tuple[str, ...]] = ()
    #: Arguments that `torch.autocast` casts to its dtype. The others stay as they are.
    autocast: ClassVar[tuple[str, ...]] = ()
    #: Whether the CUDA backward sums with atomics. In deterministic mode, the reference then stands in.
    atomic_backward: ClassVar[bool] = False

    reference: Callable[..., Any]
    check: Callable[..., None]
    fake: Callable[..., Any]
    forward: Callable[..., Any]
    backward: Callable[..., Sequence[Tensor | None]]
    example: Callable[[torch.device], tuple[Any, ...]]
    onnx: Callable[..., Any] | None = None

    def __init__(self) -> None:
        self.__name__ = self.name  # Function modes read it.
        names = list(inspect.signature(self.reference).parameters)
        self.gradient_positions = tuple(map(names.index, self.differentiable))
        self._autocast_positions = tuple(map(names.index, self.autocast))
        schema = torch.library.infer_schema(self.reference, mutates_args=())
        self.operator = _define(self.name, schema, self._run, self.fake)
        self._run_eagerly = self._run
        if self.differentiable:
            self._declare_gradient(schema)
        OPS[self.name] = self

    def saved(self, *args: Any) -> tuple[Any, ...]:
        """What `backward` gets in place of the arguments. Override it to let go of values it never reads."""
        return args

    def __call__(self, *args: Any) -> Any:
        if is_under_function_mode(args[0]):
            return handle_torch_function(self, args[:1], *args)
        if self._autocast_positions:
            args = self._autocast(args)
        if not _is_traced(args[0]):
            # The dispatcher's Python layers would cost more than a small kernel does.
            return self._run_eagerly(*args)
        if self.onnx is not None and torch.onnx.is_in_onnx_export():
            return translate(self, args)
        if any(
            unpack_dual(args[i]).tangent is not None for i in self.gradient_positions if args[i] is not None
        ):
            raise NotImplementedError(f"{self.name} has no forward-mode derivative")  # torch would give zero.
        return self.operator(*args)

    def _autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not (isinstance(args[0], Tensor) and _autocasts(args[0].device.type)):
            return args
        dtype = torch.get_autocast_dtype(args[0].device.type)
        return tuple(
            arg.to(dtype) if i in self._autocast_positions and _is_castable(arg) else arg
            for i, arg in enumerate(args)
        )

    def _run(self, *args: Any) -> Any:
        self.check(*args)
        device_type = args[0].device.type
        kernels = kernels_for(device_type)
        with _without_autocast(device_type):
            if kernels is not None:
                return self.forward(kernels, *args)
            _warn_of_fallback(device_type)
            return self.reference(*args)

    def _run_backward(self, grad: Tensor, needed: Sequence[bool], *args: Any) -> Sequence[Tensor | None]:
        kernels = kernels_for(grad.device.type)
        with _without_autocast(grad.device.type):
            if kernels is None or (
                self.atomic_backward and kernels.is_cuda and torch.are_deterministic_algorithms_enabled()
            ):
                return self._reference_backward(grad, needed, *args)
            return self.backward(kernels, grad, needed, *args)

    def _reference_backward(self, grad: Tensor, needed: Sequence[bool], *args: Any) -> list[Tensor | None]:
        def call_with(varied: dict[int, Tensor]) -> Tensor:
            return self.reference(*(varied.get(i, arg) for i, arg in enumerate(args)))

        (grads,) = torch.func.vjp(call_with, self._needed_arguments(needed, args))[1](grad)
        return [grads.get(i) for i in self.gradient_positions]

    def _needed_arguments(self, needed: Sequence[bool], args: Sequence[Any]) -> dict[int, Tensor]:
        return {i: args[i] for i, need in zip(self.gradient_positions, needed, strict=True) if need}

    def _declare_gradient(self, schema: str) -> None:
        def fake_backward(grad: Tensor, needed: Sequence[bool], *args: Any) -> list[Tensor]:
            wanted = self._needed_arguments(needed, args).values()
            return [torch.empty_like(arg, memory_format=gradient_format(arg)) for arg in wanted]

        def listed_backward(grad: Tensor, needed: Sequence[bool], *args: Any) -> list[Tensor]:
            grads = dict(zip(self.gradient_positions, self._run_backward(grad, needed, *args), strict=True))
            wanted = self._needed_arguments(needed, args).items()
            return [grads[i].contiguous(memory_format=gradient_format(arg)) for i, arg in wanted]  # type: ignore[union-attr]

        parameters = schema[1 : schema.rindex(") ->")]
        backward_schema = f"(Tensor grad, bool[] needed, {parameters}) -> Tensor[]"
        backward_operator = _define(f"{self.name}_backward", backward_schema, listed_backward, fake_backward)

        def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
            args = self.saved(*inputs) if any(ctx.needs_input_grad) else ()
            ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
            ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]

        def forward(ctx: Any, *args: Any) -> Tensor:
            output = self._run(*args)
            save(ctx, args, output)
            return output

        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            args = [other if tensor is None else tensor for tensor, other in pairs]
            needed = [ctx.needs_input_grad[i] for i in self.gradient_positions]
            if not any(needed):
                grads = {}
            elif _is_traced(grad):
                listed = backward_operator(grad, needed, *args)
                grads = dict(zip(self._needed_arguments(needed, args), listed, strict=True))
            else:
                # Grad mode is on only under create_graph, where the gradient needs a graph of its own.
                run = self._reference_backward if torch.is_grad_enabled() else self._run_backward
                grads = dict(zip(self.gradient_positions, run(grad, needed, *args), strict=True))
            return tuple(map(grads.get, range(len(args))))

        torch.library.register_autograd(self.operator, backward, setup_context=save, lib=_LIBRARY)
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._run_eagerly = type(self.name, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"mmfoundation::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.mmfoundation, name).default


def is_under_function_mode(value: object) -> bool:
    """Whether something like `torch.set_default_device` would intercept every `.shape` and `.dtype`.

    That costs more than a small kernel does, so the mode is then given the whole call as one.
    """
    return not torch.compiler.is_compiling() and type(value) in _PLAIN and has_torch_function((value,))


def _is_traced(value: object) -> bool:
    """Whether the call must reach torch as one operator: to be recorded, or to find shapes without data."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    return isinstance(value, Tensor) and (type(value) not in _PLAIN or value.is_meta)


def _is_castable(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _autocasts(device_type: str) -> bool:
    # torch 2.10 cannot compile is_autocast_available.
    is_available = device_type in ("cpu", "cuda") or torch.amp.is_autocast_available(device_type)
    return is_available and torch.is_autocast_enabled(device_type)


def _without_autocast(device_type: str) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(device_type, enabled=False) if _autocasts(device_type) else contextlib.nullcontext()


def _warn_of_fallback(device_type: str) -> None:
    if device_type not in _warned_devices:
        _warned_devices.add(device_type)
        message = f"mmfoundation has no kernels for this {device_type} device, so it uses slow plain PyTorch."
        warnings.warn(message, stacklevel=2)
