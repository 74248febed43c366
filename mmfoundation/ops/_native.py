"""Load a package's compiled kernels, and choose the library for a device."""

import ctypes
import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mmfoundation.extension.compiling import REFERENCES_ONLY, WHY_NO_CUDA
from mmfoundation.extension.cuda import PIP_NVCC
from mmfoundation.ops._operator import library

__all__ = ["OWN", "Kernels", "Libraries", "MissingKernelsError", "libraries_of", "package_with_libraries"]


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
        self._file, self._package = file, namespace
        self._library = ctypes.CDLL(str(file))  # Loading registers the kernels with torch.
        describe = self._library.mmf_build_info
        describe.restype = ctypes.c_char_p
        self.build_info: dict[str, str] = json.loads(describe())

    def for_width(self, channels: int) -> "Kernels":
        """For a kernel with vectors along that many channels: AVX2's library, if AVX-512's would not fit."""
        return self._narrower if self.name == "cpu_avx512" and channels % 16 else self

    @functools.cached_property
    def _narrower(self) -> "Kernels":
        return Kernels(self._file.with_name("libcpu_avx2.so"), self._package)

    def split_every_loop(self, on: bool) -> int:
        """For tests: use threads however little work there is. Returns the cuts made since the last call."""
        switch = getattr(self._library, "mmf_split_every_loop", None)  # A plugin's earlier build lacks it.
        cuts = switch(on) if switch else 0
        return cuts + (self._narrower.split_every_loop(on) if self.name == "cpu_avx512" else 0)

    def __getattr__(self, kernel: str) -> Callable[..., Any]:
        found = _direct_call(self._namespace, kernel)
        setattr(self, kernel, found)
        return found


@functools.cache
def _direct_call(namespace: str, kernel: str) -> Callable[..., Any]:
    """A kernel, without the layers of Python and of autograd that torch would put around it."""
    operator = getattr(getattr(torch.ops, namespace), kernel).default
    library(namespace).impl(kernel, torch.library.fallthrough_kernel, "Autograd")
    # The public call would also search each argument for a `__torch_function__`.
    return functools.partial(torch._C._dispatch_call_boxed, operator._handle)


class Libraries:
    """The libraries in the folder `lib` of one package of ops."""

    def __init__(self, package: str) -> None:
        self.namespace = package.partition(".")[0]
        self.folder = Path(next(iter(sys.modules[package].__path__)), "lib")
        self.chosen: dict[str, Kernels | None] = {}

    def load(self, name: str) -> Kernels:
        """Load the library "cpu", "cpu_avx2", "cpu_avx512" or "cuda"."""
        file = self.folder / f"lib{name}.so"
        if name == "cuda" and not file.exists():
            note = self.folder / WHY_NO_CUDA
            why = note.read_text(encoding="utf-8") if note.exists() else "The build found no nvcc that works."
            raise MissingKernelsError(
                f"{self.namespace} was built without CUDA kernels. {why} To get them, {self.remedy('cuda')}."
            )
        try:
            return Kernels(file, self.namespace)
        except OSError as error:
            raise MissingKernelsError(
                f"{self.namespace}'s kernels do not load ({error}). To mend it, {self.remedy(name)}."
            ) from error

    def for_device(self, device_type: str) -> Kernels | None:
        """The library that serves a type of device, or None where the references do, as on MPS or ROCm."""
        if device_type not in self.chosen:
            name = _library_name(device_type)
            is_wide = name == "cpu_avx2" and torch.backends.cpu.get_cpu_capability() == "AVX512"
            if is_wide and (self.folder / "libcpu_avx512.so").exists():
                name = "cpu_avx512"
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
    builds_here = torch.version.hip is None and sys.platform == "linux"
    return "cuda" if device_type == "cuda" and builds_here else None


def package_with_libraries(package: str) -> str:
    """The nearest package that has a folder `lib` with libraries, from this one outwards; else this one."""
    outer = package
    while outer and outer != "mmfoundation.ops":  # Ours is known even when nothing was built.
        folders = getattr(sys.modules.get(outer), "__path__", ())
        if any(
            Path(folder, "lib", name).exists()
            for folder in folders
            for name in ("libcpu.so", REFERENCES_ONLY)
        ):
            break
        outer = outer.rpartition(".")[0]
    return outer or package


libraries_of = functools.cache(Libraries)
OWN = libraries_of("mmfoundation.ops")
