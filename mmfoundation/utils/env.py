"""A description of the environment, for logs and bug reports."""

import os
import re
import sys
from importlib import import_module
from typing import Any

from mmfoundation.version import __version__

__all__ = ["collect_env"]


def collect_env() -> dict[str, Any]:
    """The platform, GPUs, compilers and library versions, by label. What is missing is "n/a"."""
    import torch

    env: dict[str, Any] = {
        "sys.platform": sys.platform,
        "Python": sys.version.replace("\n", ""),
        "CUDA available": torch.cuda.is_available(),
    }
    if env["CUDA available"]:
        from torch.utils.cpp_extension import CUDA_HOME

        names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        for name in dict.fromkeys(names):
            env["GPU " + ",".join(str(index) for index, each in enumerate(names) if each == name)] = name
        env["CUDA_HOME"] = CUDA_HOME
        env["NVCC"] = _program_version(os.path.join(CUDA_HOME, "bin", "nvcc") if CUDA_HOME else "nvcc")
    is_fast = os.environ.get("MMFOUNDATION_FAST") == "1"
    return env | {
        "GCC": _program_version("gcc"),
        "PyTorch": str(torch.__version__),
        "PyTorch compiling details": torch.__config__.show(),
        "TorchVision": _library_version("torchvision"),
        "OpenCV": _library_version("cv2"),
        "mmfoundation": __version__ + (" with MMFOUNDATION_FAST=1" if is_fast else ""),
    }


def _program_version(program: str) -> str:
    import subprocess  # slow to import

    try:
        output = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT, errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return "n/a"
    # The first line with a dotted number: nvcc opens with its name and copyright.
    return next((line for line in output.splitlines() if re.search(r"\d\.\d", line)), "n/a")


def _library_version(module: str) -> str:
    try:
        return import_module(module).__version__
    except Exception as error:  # A mismatched build can raise anything, and that belongs in the report.
        return f"n/a ({error})"
