"""What mmcv says about accelerators and deployment back ends, and refusals for those that we lack."""

import torch

from mmfoundation.compat.placeholders import Placeholder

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


class IPU(Placeholder):
    _why_not_provided = "mmfoundation does not support Graphcore IPUs; use the CPU or CUDA"


class MLU(Placeholder):
    _why_not_provided = "mmfoundation does not support Cambricon MLUs; use the CPU or CUDA"


class MPS(Placeholder):
    _why_not_provided = "mmfoundation does not support mmcv's wrapper for Apple's MPS; use the CPU or CUDA"


class NPU(Placeholder):
    _why_not_provided = "mmfoundation does not support Ascend NPUs; use the CPU or CUDA"


class TensorRT(Placeholder):
    _why_not_provided = "mmfoundation does not support TensorRT; run the model in PyTorch"
