"""A tensor whose data is still in its file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)

from mmfoundation.checkpoint.records import Record, typed
from mmfoundation.parallel.nested import map_leaves

__all__ = ["NotYetLoadedTensor", "load_all", "loaded_on_assignment", "stored_view"]

_SMALL_BYTES = 2**20
_PROPERTIES = "shape dtype ndim layout requires_grad nbytes itemsize is_sparse is_quantized is_nested is_cuda"
_METHODS = "size dim numel stride element_size is_contiguous is_floating_point is_complex __len__"
_NEED_NO_DATA = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
}


class NotYetLoadedTensor(Tensor):
    """Knows a stored tensor's shape and dtype. Any operation on it reads the data, and keeps none.

    Attributes:
        recipe: The function that rebuilds the tensor, and its arguments, as the file gives them.
    """

    recipe: tuple[Callable[..., Tensor], tuple[Any, ...]]
    # It is a meta tensor underneath, but stands for one on the CPU.
    device, is_cpu, is_meta = torch.device("cpu"), True, False
    _is_becoming_parameter = False

    @classmethod
    def like(
        cls, tensor: Tensor, rebuild: Callable[..., Tensor], *arguments: Any, requires_grad: bool
    ) -> "NotYetLoadedTensor":
        """Stand for `rebuild(*arguments)`, which has the shape, strides and dtype of `tensor`."""
        outline = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        lazy = Tensor._make_subclass(cls, outline, requires_grad)
        lazy.recipe = rebuild, arguments
        return lazy

    def _load_tensor(self) -> Tensor:
        """Read the tensor, onto the CPU."""
        rebuild, arguments = self.recipe
        if isinstance(record := arguments[0], Record):
            start, size = arguments[1] * self.itemsize, _span(self) * self.itemsize
            if record.nbytes > max(2 * size, _SMALL_BYTES):  # a slice, as of flattened parameters
                storage = record.source.read(record.offset + start, size)
                return rebuild(typed(storage, record.dtype), 0, *arguments[2:])
        return rebuild(*load_all(arguments))

    def detach(self) -> Tensor:
        # `load_state_dict(assign=True)` makes a Parameter, which insists that this keeps the class.
        if sys._getframe(1).f_code is not nn.Parameter.__new__.__code__:
            return super().detach()
        twin = self.like(self, Tensor.detach, self, requires_grad=False)
        twin._is_becoming_parameter = True
        return twin

    def requires_grad_(self, mode: bool = True) -> Tensor:
        if not self._is_becoming_parameter:
            return super().requires_grad_(mode)
        with torch._C.DisableTorchFunctionSubclass():
            return super().requires_grad_(mode)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _NEED_NO_DATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        name = getattr(func, "__name__", "")
        in_place = name in ("__set__", "__setitem__") or (name.endswith("_") and not name.endswith("__"))
        if in_place and args and isinstance(args[0], cls):
            raise TypeError(f"{args[0]} cannot be changed in place; change the result of _load_tensor()")
        return func(*load_all(args), **load_all(kwargs or {}))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._load_tensor().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._load_tensor().__deepcopy__({})

    def __format__(self, spec: str) -> str:
        return format(self._load_tensor(), spec) if spec else repr(self)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"NotYetLoadedTensor(shape={tuple(self.shape)}, dtype={self.dtype})"


@contextmanager
def loaded_on_assignment() -> Iterator[None]:
    """In this block, a module that is given a lazy tensor as a parameter or buffer gets its data."""

    def parameter(module: nn.Module, name: str, value: Any) -> nn.Parameter | None:
        is_lazy = isinstance(value, NotYetLoadedTensor)
        return nn.Parameter(value._load_tensor(), value.requires_grad) if is_lazy else None

    with (
        register_module_parameter_registration_hook(parameter),  # type: ignore[arg-type]
        register_module_buffer_registration_hook(lambda module, name, value: _load(value)),
    ):
        yield


def stored_view(rebuild: Callable[..., Tensor], record: Record, *arguments: Any) -> NotYetLoadedTensor:
    """The lazy form of a call to one of torch's `_rebuild_tensor` functions."""
    start, shape, stride, *options = arguments
    dtype = options[2] if rebuild is torch._utils._rebuild_tensor_v3 else record.dtype
    outline = torch.empty_strided(shape, stride, dtype=dtype, device="meta")
    if outline.numel() and not 0 <= start <= record.nbytes // dtype.itemsize - _span(outline):
        raise ValueError(f"a tensor of shape {tuple(shape)} reaches outside its {record.nbytes} bytes")
    return NotYetLoadedTensor.like(outline, rebuild, record, *arguments, requires_grad=any(options[:1]))


def load_all(value: Any) -> Any:
    """Rebuild nested dicts, lists and tuples with whatever is still in a file read."""
    return map_leaves(_load, value)


def _load(leaf: Any) -> Any:
    if isinstance(leaf, NotYetLoadedTensor):
        return leaf._load_tensor()
    return leaf.read() if isinstance(leaf, Record) else leaf


def _span(tensor: Tensor) -> int:
    """How many elements of its storage lie from a tensor's first to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0
