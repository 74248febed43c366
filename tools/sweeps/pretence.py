"""CPU tensors that pose as CUDA ones, to find without a GPU the calls that mix devices.

A tensor's storage carries a mark, so views share it. All arithmetic runs on the CPU: this tests no kernel,
and does not look into backward passes.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sweeps.device_rules import judge, tensors_in

_GPU = torch.device("cuda", 0)
_ANSWERS = {"device": _GPU, "is_cuda": True, "is_cpu": False}
_KINDS = "Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"
_UNSEEN = {"__set__", "__delete__", "_parse_to", "device", "backward"}


class MixedDevices(RuntimeError):
    """Calls that would have failed on a GPU."""


class Pretence(TorchFunctionMode):
    """Notes a fault and carries on, so that one run finds them all, even those that the code would catch."""

    def __init__(self) -> None:
        super().__init__()
        self._faults: list[str] = []
        self._gpu_calls = 0

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Raise if the block mixes devices, or if it proves nothing since it never uses the GPU."""
        self._faults, self._gpu_calls = [], 0
        yield
        if self._faults:
            raise MixedDevices("; ".join(dict.fromkeys(self._faults)))
        if not self._gpu_calls:
            raise RuntimeError("nothing ran on the pretended GPU")

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name in _UNSEEN:
            return func(*args, **kwargs)
        if name == "__get__":
            return _attribute(func, args[0])
        if name in _METHODS and args and isinstance(args[0], Tensor):
            return _METHODS[name](*args, **kwargs)

        on_gpu, fault = judge(name, args, kwargs, _is_on_gpu)
        self._gpu_calls += on_gpu
        if fault:
            self._faults.append(f"{_caller()}: {fault}")
        if (device := kwargs.get("device")) is not None and str(device) != "meta":
            kwargs["device"] = "cpu"
            return _placed(func(*args, **kwargs), _names_gpu(device), list(tensors_in(args)))
        kwargs.pop("pin_memory", None)
        if not on_gpu:
            return func(*args, **kwargs)
        staying = [_holder(each) for each in tensors_in((args, kwargs)) if not _is_on_gpu(each)]
        result = func(*args, **kwargs)
        for holder in map(_holder, tensors_in(result)):
            if not any(holder is each for each in staying):
                holder.on_pretended_gpu = True
        return result


@contextlib.contextmanager
def pretend_cuda() -> Iterator[Pretence]:
    """One GPU seems to be there. Import a repo inside the block, since that may choose its devices."""
    stream = _Stream()
    answers = dict(
        is_available=True,
        device_count=1,
        current_device=0,
        current_stream=stream,
        default_stream=stream,
        is_current_stream_capturing=False,
        get_device_name="a pretended GPU",
        get_device_capability=(8, 0),
        get_rng_state=torch.zeros(16, dtype=torch.uint8),
        set_rng_state=None,
        get_device_properties=mock.Mock(total_memory=1 << 30, multi_processor_count=1, major=8, minor=0),
        **dict.fromkeys(["max_memory_allocated", "memory_allocated"], 0),
        **dict.fromkeys(["set_device", "synchronize", "empty_cache", "reset_peak_memory_stats"]),
        **dict.fromkeys(["device", "stream"], contextlib.nullcontext()),
    )
    stand_ins: dict[str, Any] = {name: _giving(answer) for name, answer in answers.items()}
    stand_ins |= {f"{kind}Tensor": _GpuType(f"{kind}Tensor", (), {}) for kind in _KINDS}
    with (
        mock.patch.multiple(torch.cuda, Stream=_Stream, **stand_ins),
        # Loaders and optimizers ask this one before they pin memory or look at a stream.
        mock.patch.object(torch.accelerator, "is_available", _giving(False)),
        mock.patch.object(torch.accelerator, "current_stream", _giving(stream)),
        mock.patch.object(Tensor, "record_stream", _giving(None)),
        # No mode sees this old constructor, whose result lies on the device of its values.
        mock.patch.object(torch.sparse, "FloatTensor", torch.sparse_coo_tensor),
        # A mode sees nothing of what TorchScript runs.
        mock.patch.object(torch.jit._state._enabled, "enabled", False),
        Pretence() as pretence,
    ):
        yield pretence


def _holder(tensor: Tensor) -> Any:
    """What carries the mark. A sparse tensor has no storage."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_on_gpu(tensor: Tensor) -> bool:
    return getattr(_holder(tensor), "on_pretended_gpu", False)


def _names_gpu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _placed(tensor: Tensor, on_gpu: bool, sources: list[Tensor]) -> Tensor:
    """Mark a result. One that shares its memory with a source on the other device is copied first."""
    if _is_on_gpu(tensor) != on_gpu:
        if any(_holder(tensor) is _holder(source) for source in sources) or not _owns_memory(tensor):
            tensor = tensor.clone()
        _holder(tensor).on_pretended_gpu = on_gpu
    return tensor


def _owns_memory(tensor: Tensor) -> bool:
    """False for a tensor over a numpy array."""
    return tensor.layout != torch.strided or tensor.untyped_storage().resizable()


def _attribute(getter: Any, tensor: Tensor) -> Any:
    if not _is_on_gpu(tensor):
        return getter(tensor)
    name = getattr(getter.__self__, "__name__", "")
    value = _ANSWERS[name] if name in _ANSWERS else getter(tensor)
    if isinstance(value, Tensor):  # such as `grad`, which the backward pass has made unseen
        _holder(value).on_pretended_gpu = True
    return value


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    on_gpu = _is_on_gpu(tensor)
    if args and isinstance(args[0], Tensor):
        on_gpu = _is_on_gpu(args[0])
    elif args and isinstance(args[0], str | int | torch.device):
        on_gpu, args = _names_gpu(args[0]), ("cpu", *args[1:])
    elif kwargs.get("device") is not None:
        on_gpu, kwargs["device"] = _names_gpu(kwargs["device"]), "cpu"
    return _placed(tensor.to(*args, **kwargs), on_gpu, [tensor])


def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if _is_on_gpu(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    on_gpu = isinstance(dtype, _GpuType) or ".cuda." in name
    return _placed(tensor.type(f"torch.{name.rpartition('.')[2]}"), on_gpu, [tensor])


#: The methods that move a tensor or tell where it is.
_METHODS: dict[str, Callable[..., Any]] = {
    "to": _to,
    "type": _type,
    "type_as": lambda tensor, other: _to(tensor, other),
    "cuda": lambda tensor, *_, **__: _to(tensor, "cuda"),
    "cpu": lambda tensor, *_, **__: _to(tensor, "cpu"),
    "get_device": lambda tensor: 0 if _is_on_gpu(tensor) else -1,
    "pin_memory": lambda tensor, *_: tensor,
}


class _GpuType(type):
    """`torch.cuda.FloatTensor` and its kin."""

    def __call__(cls, *args: Any) -> Tensor:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, getattr(torch, cls.__name__)) and value.is_cuda


class _Stream:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.wait_stream = self.synchronize = _giving(None)
        self.is_capturing = _giving(False)


def _giving(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _caller() -> str:
    """The innermost line that is in none of torch, numpy and this file."""
    libraries = tuple(f"{Path(torch.__file__).parent.with_name(name)}/" for name in ("torch", "numpy"))
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    file, line = next(each for each in frames if not each[0].startswith((*libraries, __file__)))
    return f"{file.rpartition('site-packages/')[2]}:{line}"
