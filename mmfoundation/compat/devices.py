"""What mmcv says about accelerators and deployment back ends, and refusals for those that we lack."""

from typing import Any, NoReturn

import torch

__all__ = [
    "IPU",
    "IS_CUDA_AVAILABLE",
    "IS_IPU_AVAILABLE",
    "IS_MLU_AVAILABLE",
    "IS_MPS_AVAILABLE",
    "IS_NPU_AVAILABLE",
    "MLU",
    "MPS",
    "NPU",
    "TensorRT",
    "get_device",
    "has_plugins",
    "is_rocm_pytorch",
    "register_extra_symbolics",
]

IS_CUDA_AVAILABLE = torch.cuda.is_available()
IS_MPS_AVAILABLE = torch.backends.mps.is_available()
IS_IPU_AVAILABLE = IS_MLU_AVAILABLE = IS_NPU_AVAILABLE = False


def get_device() -> str:
    """The best kind of device that the data-parallel wrappers support here."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def is_rocm_pytorch() -> bool:
    return torch.version.hip is not None


def has_plugins() -> bool:
    """False: our ops have no plugins for TensorRT or ONNX Runtime."""
    return False


def register_extra_symbolics(opset: int = 11) -> None:
    """Register nothing. mmcv filled gaps in the ONNX exporter of old torch versions; torch's rules apply."""


class _Unsupported:
    """Stands in for a class or a function: it can be imported and subclassed, but not called."""

    _feature: str

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[misc]
        raise NotImplementedError(f"mmfoundation does not support {cls._feature}")


class IPU(_Unsupported):
    _feature = "Graphcore IPUs; use the CPU or CUDA"


class MLU(_Unsupported):
    _feature = "Cambricon MLUs; use the CPU or CUDA"


class MPS(_Unsupported):
    _feature = "mmcv's wrapper for Apple's MPS; use the CPU or CUDA"


class NPU(_Unsupported):
    _feature = "Ascend NPUs; use the CPU or CUDA"


class TensorRT(_Unsupported):
    _feature = "TensorRT; run the model in PyTorch"
