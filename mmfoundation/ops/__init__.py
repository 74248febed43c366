"""Ops for detection, segmentation and pose, with kernels for the CPU and CUDA."""

from mmfoundation.ops.info import get_compiler_version, get_compiling_cuda_version
from mmfoundation.ops.nms import batched_nms, nms, nms_match, soft_nms
from mmfoundation.ops.roi_align import RoIAlign, roi_align

__all__ = [
    "RoIAlign",
    "batched_nms",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "nms",
    "nms_match",
    "roi_align",
    "soft_nms",
]
