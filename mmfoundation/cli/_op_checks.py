"""The part of `mmfoundation doctor` that needs torch."""

import shutil
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from mmfoundation.cli._machine import all_devices, describe_device
from mmfoundation.cli._measure import agree
from mmfoundation.ops._native import REINSTALL, MissingKernelsError, kernels_for, load
from mmfoundation.ops._op import OPS, Op

__all__ = ["check_kernels"]


def check_kernels(show: Callable[[str, object], None]) -> Iterator[str]:
    """Show what was built, run every op on every device, and yield the problems."""
    print("\nBuild")
    for name in ("cpu", "cuda"):
        try:
            show(name, "; ".join(f"{key} {value}" for key, value in load(name).build_info.items()))
        except MissingKernelsError:
            show(name, "not available")
    devices = all_devices()
    if len(devices) == 1 and shutil.which("nvidia-smi"):
        reason = "this torch was built without CUDA" if torch.version.cuda is None else "torch sees no GPU"
        show("note", f"NVIDIA's driver is installed, but {reason}")

    for device in devices:
        print(f"\n{device}: {describe_device(device)}")
        try:
            kernels = kernels_for(device.type)
        except MissingKernelsError as error:
            yield str(error)
            continue
        show(
            "kernels",
            kernels.name if kernels else "none for this device: the ops run in plain PyTorch, slowly",
        )
        faults = {name: _fault(op, device) for name, op in OPS.items()}
        for name, fault in faults.items():
            show(name, fault or "agrees with its reference")
        if failing := [name for name, fault in faults.items() if fault]:
            yield f"{', '.join(failing)} failed on {device}. {_mending(device)}"


def _mending(device: torch.device) -> str:
    if device.type != "cuda":
        return f"To rebuild the kernels, {REINSTALL}."
    major, minor = torch.cuda.get_device_capability(device)
    return (
        f"Build for this GPU with an nvcc that its driver supports (torch uses CUDA {torch.version.cuda}): "
        f"set TORCH_CUDA_ARCH_LIST={major}.{minor} and {REINSTALL}."
    )


def _fault(op: Op, device: torch.device) -> str | None:
    torch.manual_seed(0)
    args = op.example(torch.device("cpu"))
    try:
        same = agree(_results(op, op, args, device), _results(op, op.reference, args, torch.device("cpu")))
    except Exception as error:
        return f"FAILS: {error}"
    return None if same else "DIFFERS from its reference"


def _results(op: Op, function: Callable[..., Any], args: tuple[Any, ...], device: torch.device) -> Any:
    placed = [arg.to(device, copy=True) if isinstance(arg, Tensor) else arg for arg in args]
    leaves = [placed[i].requires_grad_() for i in op.gradient_positions if placed[i] is not None]
    output = function(*placed)
    return (output, *torch.autograd.grad(output.square().sum(), leaves)) if leaves else output
