"""Load a package's compiled kernels, and choose the library for a device."""

import ctypes
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mmfoundation.extension.compiling import REFERENCES_ONLY
from mmfoundation.extension.cuda import PIP_NVCC

__all__ = ["OWN", "Kernels", "Libraries", "MissingKernelsError", "libraries_of"]


class MissingKernelsError(RuntimeError):
    """The library for a device was not built, or does not load."""


class Kernels:
    """One compiled library. Its attributes are the kernels that `MMF_BIND` names in its sources.

    Attributes:
        name: Such as "cpu_avx2" or "cuda".
        build_info: The compiler, and for CUDA its release and the architectures.
        is_cuda: Whether these are the kernels of the `.cu` files.
    """

    def __init__(self, file: Path, namespace: str = "mmfoundation") -> None:
        self.name = file.stem.removeprefix("lib")
        self.is_cuda = not self.name.startswith("cpu")
        self._namespace = f"{namespace}_{self.name}"
        describe = ctypes.CDLL(str(file)).mmf_build_info  # Loading registers the kernels with torch.
        describe.restype = ctypes.c_char_p
        self.build_info: dict[str, str] = json.loads(describe())

    def __getattr__(self, kernel: str) -> Callable[..., Any]:
        found = getattr(getattr(torch.ops, self._namespace), kernel).default
        setattr(self, kernel, found)
        return found


class Libraries:
    """The libraries in the folder `lib` of one package of ops."""

    def __init__(self, package: str) -> None:
        self.namespace = package.partition(".")[0]
        self.folder = Path(next(iter(sys.modules[package].__path__)), "lib")
        self.chosen: dict[str, Kernels | None] = {}

    def load(self, name: str) -> Kernels:
        """Load the library "cpu", "cpu_avx2" or "cuda"."""
        file = self.folder / f"lib{name}.so"
        if name == "cuda" and not file.exists():
            raise MissingKernelsError(
                f"{self.namespace} was built without CUDA kernels, because nvcc was not found or "
                f"MMFOUNDATION_CUDA was 0. To get them, {self.remedy('cuda')}."
            )
        try:
            return Kernels(file, self.namespace)
        except OSError as error:
            raise MissingKernelsError(
                f"{self.namespace}'s kernels do not load ({error}). To mend it, {self.remedy(name)}."
            ) from error

    def for_device(self, device_type: str) -> Kernels | None:
        """The library that serves a type of device, or None where the references do, as on MPS and ROCm."""
        if device_type not in self.chosen:
            name = _library_name(device_type)
            self.chosen[device_type] = (
                None if name is None or self.is_left_out(device_type) else self.load(name)
            )
        return self.chosen[device_type]

    def is_left_out(self, device_type: str) -> bool:
        """Whether a device lacks its kernels because the user chose to install on the references alone."""
        name = _library_name(device_type)
        is_missing = name is not None and not (self.folder / f"lib{name}.so").exists()
        return is_missing and (self.folder / REFERENCES_ONLY).exists()

    def remedy(self, name: str) -> str:
        """How to build a library anew, as part of a sentence."""
        if self.namespace == "mmfoundation":
            return f"run `mmfoundation build {'cuda' if name == 'cuda' else 'cpu'}`"
        nvcc = f"get nvcc (`pip install '{PIP_NVCC}'` will do) and " if name == "cuda" else ""
        return f"{nvcc}run `pip install --no-build-isolation .` in {self.namespace}'s source"


def _library_name(device_type: str) -> str | None:
    if device_type == "cpu":
        has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        return "cpu_avx2" if has_avx2 else "cpu"
    return "cuda" if device_type == "cuda" and torch.version.hip is None else None


libraries_of = functools.cache(Libraries)
OWN = libraries_of("mmfoundation.ops")
