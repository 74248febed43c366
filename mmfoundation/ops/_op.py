"""One declaration gives an op its schema, gradient, autocast rule, compile support and fallback."""

import functools
import importlib.metadata
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.overrides import handle_torch_function

from mmfoundation.ops._gradient import Gradient
from mmfoundation.ops._native import Kernels, libraries_of, package_with_libraries
from mmfoundation.ops._onnx_graph import is_inside_function, is_recording, translate
from mmfoundation.ops._operator import checked_fake, define, is_under_function_mode, is_watched

__all__ = ["OPS", "Op", "declared_ops"]

OPS: dict[str, "Op"] = {}
"""Every declared op: ours by name, and another package's as "package.name"."""

_warned: set[str] = set()


class _Supplied(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Sequence[Tensor | None]] | None


class Op:
    """Subclass this, write the static methods below, and make one instance, which is then the op.

    The op is registered as `torch.ops.<top-level package>.<name>`, with the signature of `reference`. All
    the other methods take the same arguments, after any of their own. The first must be a tensor.

    - `reference(*args)`: the op in plain PyTorch, which returns a tensor or a tuple of them. It is the
      tests' oracle, serves devices without kernels, and gives second derivatives.
    - `check(*args)`: raises ValueError or TypeError for whatever the kernels must not be given.
    - `fake(*args)`: empty outputs of the right shapes.
    - `forward(kernels, *args)`: has the kernels compute the outputs.
    - `backward(kernels, grad, needed, *args)`: a gradient for each name in `differentiable`. It may be None
      where its entry in `needed` is false. If the op has several outputs, `grad` has one for each.
    - `example(device)`: small arguments, for `mmfoundation doctor` and `mmfoundation.testing`.

    These are optional:

    - `training_forward(kernels, *args)`: takes the place of `forward` when a gradient will be needed. It
      returns the outputs, and a tuple of by-products: outputs again, or tensors such as an argmax. The op
      then has `backward(kernels, grad, needed, byproducts, *args)`. Under `torch.compile` or a dispatch
      mode, the by-products are computed anew in the backward pass.
    - `onnx(*args)`: the op in PyTorch that `torch.onnx.export` can translate at any size.
    """

    name: ClassVar[str]
    #: The package that `native_ops` built the kernels for. By default, the nearest around the subclass.
    package: ClassVar[str] = ""
    differentiable: ClassVar[tuple[str, ...]] = ()
    #: Arguments that `torch.autocast` casts to its dtype. The others stay as they are.
    autocast: ClassVar[tuple[str, ...]] = ()
    #: Whether the CUDA backward sums with atomics. In deterministic mode, the reference then stands in.
    atomic_backward: ClassVar[bool] = False
    #: Whether `backward` calls only ops and torch's functions, so that it gives second derivatives itself.
    differentiable_backward: ClassVar[bool] = False

    reference: Callable[..., Any]
    check: Callable[..., None]
    fake: Callable[..., Any]
    forward: Callable[..., Any]
    backward: Callable[..., Sequence[Tensor | None]]
    example: Callable[[torch.device], tuple[Any, ...]]
    training_forward: Callable[..., tuple[Any, Sequence[Tensor]]] | None = None
    onnx: Callable[..., Any] | None = None

    def __init__(self) -> None:
        self.__name__ = self.name  # Function modes read it.
        package = self.package or getattr(sys.modules.get(type(self).__module__), "__package__", "")
        self.parameters = tuple(inspect.signature(self.reference).parameters)
        self._check_declaration(package)
        self.libraries = libraries_of(self.package or package_with_libraries(package))
        self.namespace = self.libraries.namespace
        self.gradient_positions = tuple(map(self.parameters.index, self.differentiable))
        self._autocast_positions = tuple(map(self.parameters.index, self.autocast))
        self._supplied: dict[str, _Supplied] = {}
        schema = torch.library.infer_schema(self.reference, mutates_args=())
        fake = checked_fake(self.check, self.fake)
        self.operator = define(self.namespace, self.name, schema, lambda *args: self._run(args), fake)
        types = [str(argument.type) for argument in self.operator._schema.arguments]
        self._tensor_positions = [i for i, kind in enumerate(types) if "Tensor" in kind]
        self._gradient = Gradient(self, schema, types) if self.differentiable else None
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
        first = args[0]
        if is_under_function_mode(first):
            return handle_torch_function(self, args[:1], *args)
        if self._autocast_positions:
            args = self._autocast(args)
        if is_watched(first):
            if self.onnx is not None and is_recording() and not is_inside_function():
                return translate(self, args)
            self._refuse_tangents(args)
            return self.operator(*args)
        # Nothing is looking, and the dispatcher's Python layers would cost more than a small kernel does.
        if self._gradient:
            if is_grad_enabled():
                for i in self._tensor_positions:
                    if getattr(args[i], "requires_grad", False):
                        return self._gradient.apply(*args)
            if forward_ad._current_level >= 0:
                self._refuse_tangents(args)
        return self._run(args)

    def _refuse_tangents(self, args: tuple[Any, ...]) -> None:
        """torch would take the derivative for zero."""
        given = (args[i] for i in self.gradient_positions if isinstance(args[i], Tensor))
        if any(forward_ad.unpack_dual(arg).tangent is not None for arg in given):
            raise NotImplementedError(f"{self.name} has no forward-mode derivative")

    def _autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not (isinstance(args[0], Tensor) and _autocasts(_device_type(args[0]))):
            return args
        dtype = torch.get_autocast_dtype(args[0].device.type)
        return tuple(
            arg.to(dtype) if i in self._autocast_positions and _is_castable(arg) else arg
            for i, arg in enumerate(args)
        )

    def _kernels(self, device_type: str) -> Kernels | _Supplied | None:
        _load_suppliers(device_type)
        found = self._supplied.get(device_type) or self.libraries.chosen.get(device_type)
        return found or self.libraries.for_device(device_type)

    def _run(self, args: Sequence[Any]) -> Any:
        self.check(*args)
        device_type = _device_type(args[0])
        kernels = self._kernels(device_type)
        if type(kernels) is Kernels:
            return _guarded(device_type, self.forward, (kernels, *args))
        if kernels is None:
            self._warn_of_fallback(device_type)
        return _guarded(device_type, kernels.forward if kernels else self.reference, args)

    def _run_for_training(self, args: Sequence[Any]) -> tuple[Any, Sequence[Tensor] | None]:
        """The outputs, and the by-products of `training_forward` if the op's own kernels ran."""
        if isinstance(args[0], Tensor):
            device_type = _device_type(args[0])
            if isinstance(kernels := self._kernels(device_type), Kernels):
                self.check(*args)
                return _guarded(device_type, self.training_forward, (kernels, *args))
        return self._run(args), None

    def _run_backward(
        self, grad: Any, needed: Sequence[bool], byproducts: Sequence[Tensor] | None, args: Sequence[Any]
    ) -> Sequence[Tensor | None]:
        device_type = _device_type(grad if isinstance(grad, Tensor) else grad[0])
        kernels = self._kernels(device_type)
        needs_graph = is_grad_enabled()  # In a backward pass, that is so only under create_graph.
        if type(kernels) is not Kernels:
            supplied = kernels and not needs_graph and kernels.backward
            return _guarded(device_type, supplied or self._reference_backward, (grad, needed, *args))
        # By-products that are computed anew have no graph.
        lacks_byproducts = self.training_forward is not None and byproducts is None
        if (needs_graph and (lacks_byproducts or not self.differentiable_backward)) or (
            kernels.is_cuda and self.atomic_backward and torch.are_deterministic_algorithms_enabled()
        ):
            return _guarded(device_type, self._reference_backward, (grad, needed, *args))
        if lacks_byproducts:
            _, byproducts = _guarded(device_type, self.training_forward, (kernels, *args))
        kept = () if byproducts is None else (byproducts,)
        return _guarded(device_type, self.backward, (kernels, grad, needed, *kept, *args))

    def _warn_of_fallback(self, device_type: str) -> None:
        message = (
            f"{self.namespace} has no kernels for this {device_type} device, so it uses slow plain PyTorch."
        )
        if message not in _warned:
            _warned.add(message)
            if self.libraries.is_left_out(device_type):
                message += f" To compile them, {self.libraries.remedy(device_type)}."
            warnings.warn(message, stacklevel=2)

    def _reference_backward(self, grad: Any, needed: Sequence[bool], *args: Any) -> list[Tensor | None]:
        def floats_of(outputs: Any) -> list[Tensor]:
            return [outputs] if isinstance(outputs, Tensor) else [*filter(torch.is_floating_point, outputs)]

        def call_with(varied: dict[int, Tensor]) -> list[Tensor]:
            return floats_of(self.reference(*(varied.get(i, arg) for i, arg in enumerate(args))))

        wanted = {i: args[i] for i, need in zip(self.gradient_positions, needed, strict=True) if need}
        (grads,) = torch.func.vjp(call_with, wanted)[1](floats_of(grad))
        return [grads.get(i) for i in self.gradient_positions]


def declared_ops(package: str = "mmfoundation") -> dict[str, Op]:
    """The ops of a top-level package, by name. Only those in modules that have been imported count."""
    return {op.name: op for op in OPS.values() if op.namespace == package}


@functools.cache
def _load_suppliers(device_type: str) -> None:
    """Import the installed packages that announce kernels for a type of device."""
    for supplier in importlib.metadata.entry_points(group="mmfoundation.kernels", name=device_type):
        supplier.load()


def _device_type(tensor: Tensor) -> str:
    return "cpu" if tensor.is_cpu else "cuda" if tensor.is_cuda else tensor.device.type  # That is slower.


def _guarded(device_type: str, function: Any, args: Sequence[Any]) -> Any:
    """Call it without autocast. A lack of memory raises torch's own error, which training loops catch."""
    is_surely_off = device_type in ("cpu", "cuda") and not _is_any_autocast_enabled()  # Quicker to ask.
    try:
        if is_surely_off or not _autocasts(device_type):
            return function(*args)
        with torch.autocast(device_type, enabled=False):
            return function(*args)
    except MemoryError as error:
        raise torch.OutOfMemoryError(f"{device_type.upper()} out of memory in a kernel: {error}") from error


def _is_castable(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _autocasts(device_type: str) -> bool:
    # torch 2.10 cannot compile is_autocast_available.
    is_available = device_type in ("cpu", "cuda") or torch.amp.is_autocast_available(device_type)
    return is_available and torch.is_autocast_enabled(device_type)
