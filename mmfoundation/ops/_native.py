"""Load the compiled kernels, and choose the library for a device."""

import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

__all__ = ["REINSTALL", "Kernels", "MissingKernelsError", "kernels_for", "load"]

_FOLDER = Path(__file__).with_name("lib")
REINSTALL = "run `pip install --no-build-isolation --force-reinstall --no-deps .` in mmfoundation's source"


class MissingKernelsError(RuntimeError):
    """The library for a device was not built, or does not load."""


class Kernels:
    """One compiled library. Its attributes are the kernels that `MMF_BIND` names in `csrc/`.

    Attributes:
        name: Such as "cpu_avx2" or "cuda".
        build_info: The compiler, and for CUDA its release and the architectures.
        is_cuda: Whether these are the kernels of the `.cu` files.
    """

    def __init__(self, file: Path) -> None:
        self.name = file.stem.removeprefix("lib")
        self.is_cuda = not self.name.startswith("cpu")
        describe = ctypes.CDLL(str(file)).mmf_build_info  # Loading registers the kernels with torch.
        describe.restype = ctypes.c_char_p
        self.build_info: dict[str, str] = json.loads(describe())

    def __getattr__(self, kernel: str) -> Callable[..., Any]:
        found = getattr(getattr(torch.ops, f"mmfoundation_{self.name}"), kernel).default
        setattr(self, kernel, found)
        return found


def load(name: str) -> Kernels:
    """Load the library "cpu", "cpu_avx2" or "cuda"."""
    file = _FOLDER / f"lib{name}.so"
    if not file.exists() and name == "cuda":
        raise MissingKernelsError(
            "mmfoundation was built without CUDA kernels, because nvcc was not found or MMFOUNDATION_CUDA "
            f"was 0. Put the CUDA toolkit's nvcc on PATH, or set CUDA_HOME, and {REINSTALL}."
        )
    try:
        return Kernels(file)
    except OSError as error:
        raise MissingKernelsError(
            f"mmfoundation's kernels do not load ({error}). To mend it, {REINSTALL}."
        ) from error


def _library_name(device_type: str) -> str | None:
    if device_type == "cpu":
        has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        return "cpu_avx2" if has_avx2 else "cpu"
    return "cuda" if device_type == "cuda" and torch.version.hip is None else None


_chosen: dict[str, Kernels | None] = {}


def kernels_for(device_type: str) -> Kernels | None:
    """The library that serves a type of device, or None where we have no kernels, as on MPS and ROCm."""
    if device_type not in _chosen:
        name = _library_name(device_type)
        _chosen[device_type] = load(name) if name else None
    return _chosen[device_type]
