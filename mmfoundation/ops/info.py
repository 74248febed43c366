"""What the kernels were built with."""

from mmfoundation.ops._native import OWN, MissingKernelsError

__all__ = ["get_compiler_version", "get_compiling_cuda_version"]


def get_compiler_version() -> str:
    """The name and version of the C++ compiler, or "not available" if the ops run on their references."""
    return "not available" if OWN.is_left_out("cpu") else OWN.load("cpu").build_info["compiler"]


def get_compiling_cuda_version() -> str:
    """The CUDA release, such as "13.0", or "not available" if there are no CUDA kernels."""
    try:
        return OWN.load("cuda").build_info["cuda"]
    except MissingKernelsError:
        return "not available"
