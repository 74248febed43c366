"""What the kernels were built with."""

from mmfoundation.ops._native import MissingKernelsError, load

__all__ = ["get_compiler_version", "get_compiling_cuda_version"]


def get_compiler_version() -> str:
    """The name and version of the C++ compiler."""
    return load("cpu").build_info["compiler"]


def get_compiling_cuda_version() -> str:
    """The CUDA release, such as "13.0", or "not available" if there are no CUDA kernels."""
    try:
        return load("cuda").build_info["cuda"]
    except MissingKernelsError:
        return "not available"
