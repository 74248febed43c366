"""One declaration gives an op its schema, gradient, autocast rule, compile support and fallback."""

import contextlib
import functools
import importlib.metadata
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.overrides import handle_torch_function, has_torch_function

from mmfoundation.ops._native import Kernels, libraries_of
from mmfoundation.ops._onnx_graph import is_inside_function, translate
from mmfoundation.ops._tensors import gradient_format

__all__ = ["OPS", "Op", "declared_ops", "is_under_function_mode"]

OPS: dict[str, "Op"] = {}
"""Every declared op: ours by name, and another package's as "package.name"."""

_PLAIN = (Tensor, torch.nn.Parameter)
_warned: set[str] = set()


class _Supplied(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Sequence[Tensor | None]] | None


class Op:
    """Subclass this, write the static methods below, and make one instance, which is then the op.

    The op is registered as `torch.ops.<top-level package>.<name>`, with the signature of `reference`. All
    the other methods take the same arguments, after any of their own. The first must be a tensor.

    - `reference(*args)`: the op in plain PyTorch. It is the tests' oracle, serves devices without
      kernels, and gives second derivatives.
    - `check(*args)`: raises ValueError or TypeError for whatever the kernels must not be given.
    - `fake(*args)`: empty outputs of the right shapes.
    - `forward(kernels, *args)`: allocates the outputs and has the kernels fill them.
    - `backward(kernels, grad, needed, *args)`: for an op with one output, a gradient for each
      name in `differentiable`. It may be None where its entry in `needed` is false.
    - `example(device)`: small arguments, for `mmfoundation doctor` and `mmfoundation.testing`.
    - `onnx(*args)`, optional: the op in PyTorch that `torch.onnx.export` can translate at any size.
    """

    name: ClassVar[str]
    #: The package that `native_ops` built the kernels for. By default, that of the subclass's module.
    package: ClassVar[str] = ""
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
        package = self.package or getattr(sys.modules.get(type(self).__module__), "__package__", "")
        self.parameters = tuple(inspect.signature(self.reference).parameters)
        self._check_declaration(package)
        self.libraries = libraries_of(package)
        self.namespace = self.libraries.namespace
        self.gradient_positions = tuple(map(self.parameters.index, self.differentiable))
        self._autocast_positions = tuple(map(self.parameters.index, self.autocast))
        self._supplied: dict[str, _Supplied] = {}
        schema = torch.library.infer_schema(self.reference, mutates_args=())
        self.operator = _define(self.namespace, self.name, schema, self._run, self.fake)
        self._run_eagerly = self._run
        if self.differentiable:
            self._declare_gradient(schema)
        OPS[self.name if self.namespace == "mmfoundation" else f"{self.namespace}.{self.name}"] = self

    def _check_declaration(self, package: str) -> None:
        if not hasattr(sys.modules.get(package), "__path__"):
            raise TypeError(
                f"{self.name} must be declared in a package, or name an imported one in `package`"
            )
        methods = ["check", "fake", "forward", "example", *(["backward"] if self.differentiable else [])]
        if missing := [method for method in methods if not hasattr(self, method)]:
            raise TypeError(f"{self.name} must define {' and '.join(missing)}")
        if unknown := {*self.differentiable, *self.autocast} - {*self.parameters}:
            raise TypeError(f"{self.name} names {sorted(unknown)}, but its reference takes {self.parameters}")

    def register_kernel(
        self,
        device_type: str,
        forward: Callable[..., Any],
        backward: Callable[..., Sequence[Tensor | None]] | None = None,
    ) -> None:
        """Run the op with these functions on a type of device, in place of whatever served it before.

        Args:
            device_type: Such as "mps", "xpu" or "npu". ROCm's is "cuda".
            forward: Takes the arguments of `reference`, already checked, and returns what that does.
            backward: Takes `(grad, needed, *args)` and returns what the method `backward` does. Without
                it, the reference is differentiated.
        """
        if not (isinstance(device_type, str) and device_type.isidentifier()):
            raise ValueError(f"device_type must be a name such as 'xpu', but got {device_type!r}")
        if not callable(forward) or not (backward is None or callable(backward)):
            raise TypeError(f"forward and backward must be functions, but got {forward!r} and {backward!r}")
        self._supplied[device_type] = _Supplied(forward, backward)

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
        if self.onnx is not None and torch.onnx.is_in_onnx_export() and not is_inside_function():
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

    def _kernels(self, device_type: str) -> Kernels | _Supplied | None:
        _load_suppliers(device_type)
        return self._supplied.get(device_type) or self.libraries.for_device(device_type)

    def _run(self, *args: Any) -> Any:
        self.check(*args)
        device_type = args[0].device.type
        kernels = self._kernels(device_type)
        with _without_autocast(device_type):
            if isinstance(kernels, _Supplied):
                return kernels.forward(*args)
            if kernels is not None:
                return self.forward(kernels, *args)
            self._warn_of_fallback(device_type)
            return self.reference(*args)

    def _run_backward(self, grad: Tensor, needed: Sequence[bool], *args: Any) -> Sequence[Tensor | None]:
        kernels = self._kernels(grad.device.type)
        with _without_autocast(grad.device.type):
            if isinstance(kernels, _Supplied):
                return (kernels.backward or self._reference_backward)(grad, needed, *args)
            if kernels is None or (
                self.atomic_backward and kernels.is_cuda and torch.are_deterministic_algorithms_enabled()
            ):
                return self._reference_backward(grad, needed, *args)
            return self.backward(kernels, grad, needed, *args)

    def _warn_of_fallback(self, device_type: str) -> None:
        message = (
            f"{self.namespace} has no kernels for this {device_type} device, so it uses slow plain PyTorch."
        )
        if message not in _warned:
            _warned.add(message)
            if self.libraries.is_left_out(device_type):
                message += f" To compile them, {self.libraries.remedy(device_type)}."
            warnings.warn(message, stacklevel=2)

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
        backward_operator = _define(
            self.namespace, f"{self.name}_backward", backward_schema, listed_backward, fake_backward
        )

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

        torch.library.register_autograd(
            self.operator, backward, setup_context=save, lib=_library(self.namespace)
        )
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._run_eagerly = type(self.name, (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]


def declared_ops(package: str = "mmfoundation") -> dict[str, Op]:
    """The ops of a top-level package, by name. Only those in modules that have been imported count."""
    return {op.name: op for op in OPS.values() if op.namespace == package}


@functools.cache
def _load_suppliers(device_type: str) -> None:
    """Import the installed packages that announce kernels for a type of device."""
    for supplier in importlib.metadata.entry_points(group="mmfoundation.kernels", name=device_type):
        supplier.load()


@functools.cache
def _library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


def _define(namespace: str, name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    library = _library(namespace)
    library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{namespace}::{name}", fake, lib=library)
    return getattr(getattr(torch.ops, namespace), name).default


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
