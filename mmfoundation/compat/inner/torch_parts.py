"""Lists of torch's own parts, which mmcv looked up because Parrots, another framework, had different ones."""

from torch import nn, optim
from torch.nn.modules import batchnorm, conv, instancenorm, pooling

__all__ = ["TORCH_OPTIMIZERS", "_get_conv", "_get_cuda_home", "_get_extension", "_get_norm", "_get_pool"]

TORCH_OPTIMIZERS = sorted(
    name for name, member in vars(optim).items() if optim.Optimizer in getattr(member, "__mro__", ())[1:]
)


def _get_cuda_home() -> str | None:
    """The folder of the CUDA or ROCm toolkit, if torch finds one."""
    from torch.utils import cpp_extension  # Importing it runs the search.

    return cpp_extension.ROCM_HOME if cpp_extension.IS_HIP_EXTENSION else cpp_extension.CUDA_HOME


def _get_extension() -> tuple[object, ...]:
    from torch.utils import cpp_extension

    return cpp_extension.BuildExtension, cpp_extension.CppExtension, cpp_extension.CUDAExtension


def _get_conv() -> tuple[type, ...]:
    return conv._ConvNd, conv._ConvTransposeMixin


def _get_norm() -> tuple[type, ...]:
    return batchnorm._BatchNorm, instancenorm._InstanceNorm, nn.SyncBatchNorm


def _get_pool() -> tuple[type, ...]:
    return pooling._AdaptiveAvgPoolNd, pooling._AdaptiveMaxPoolNd, pooling._AvgPoolNd, pooling._MaxPoolNd
