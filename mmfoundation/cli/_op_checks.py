"""The part of `mmfoundation doctor` that needs torch."""

import shutil
import sys
import warnings
from collections.abc import Callable, Iterator

import torch

from mmfoundation.bench._machine import all_devices, describe_device
from mmfoundation.bench._timing import agree
from mmfoundation.ops._native import OWN, MissingKernelsError
from mmfoundation.ops._op import OPS, Op
from mmfoundation.registry.plugins import load_plugins, plugin_scopes
from mmfoundation.testing import example_arguments, results

__all__ = ["check_kernels"]

_Show = Callable[[str, object], None]
_COST_OF_REFERENCES = (
    "none, as MMFOUNDATION_REFERENCES_ONLY asked. The ops run in plain PyTorch: the same results, but "
    "with more memory, and about 15 times slower for RoIAlign or DCN and 1000 times for NMS"
)


def check_kernels(show: _Show) -> Iterator[str]:
    """Show what was built, run every op on every device, and yield the problems."""
    print("\nBuild")
    for name in ("cpu", "cuda"):
        try:
            show(name, "; ".join(f"{key} {value}" for key, value in OWN.load(name).build_info.items()))
        except MissingKernelsError as error:
            builds_here = name == "cpu" or sys.platform == "linux"
            show(name, f"not available: {error}" if builds_here else "not available: it builds on Linux only")
    devices = all_devices()
    if len(devices) == 1 and shutil.which("nvidia-smi"):
        reason = "this torch was built without CUDA" if torch.version.cuda is None else "torch sees no GPU"
        show("note", f"NVIDIA's driver is installed, but {reason}")
    yield from _import_plugins(show)
    for device in devices:
        yield from _check_device(device, show)


def _import_plugins(show: _Show) -> Iterator[str]:
    """Their ops are then checked with ours."""
    for scope in sorted(plugin_scopes()):
        try:
            load_plugins([scope])
            show(f"plugin {scope}", "imports")
        except Exception as error:
            yield f"The plugin {scope} does not import ({error!r})."


def _check_device(device: torch.device, show: _Show) -> Iterator[str]:
    print(f"\n{device}: {describe_device(device)}")
    try:
        kernels = OWN.for_device(device.type)
    except MissingKernelsError as error:
        yield str(error)
        return
    if OWN.is_left_out(device.type):
        show("kernels", f"{_COST_OF_REFERENCES}. To compile them, {OWN.remedy(device.type)}")
    else:
        show(
            "kernels",
            kernels.name if kernels else "none for this device: the ops run in plain PyTorch, slowly",
        )
    faults = {name: _fault(op, device) for name, op in OPS.items()}
    for name, fault in faults.items():
        show(name, fault or "agrees with its reference")
    for namespace in sorted({OPS[name].namespace for name, fault in faults.items() if fault}):
        failing = [name for name, fault in faults.items() if fault and OPS[name].namespace == namespace]
        yield f"{', '.join(failing)} failed on {device}. {_mending(OPS[failing[0]], device)}"


def _mending(op: Op, device: torch.device) -> str:
    if device.type != "cuda":
        return f"To rebuild the kernels, {op.libraries.remedy('cpu')}."
    major, minor = torch.cuda.get_device_capability(device)
    return (
        f"Build for this GPU with an nvcc that its driver supports (torch uses CUDA {torch.version.cuda}): "
        f"set TORCH_CUDA_ARCH_LIST={major}.{minor} and {op.libraries.remedy('cuda')}."
    )


def _fault(op: Op, device: torch.device) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* has no kernels for")  # That has been shown.
            got = results(op, example_arguments(op, device))
        same = agree(got, results(op, example_arguments(op, "cpu"), op.reference))  # Allows for TF32.
    except Exception as error:
        return f"FAILS: {error}"
    return None if same else "DIFFERS from its reference"
