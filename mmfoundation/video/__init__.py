"""Reading, writing and editing videos, and optical flow."""

from mmfoundation.video.io import VideoReader, frames2video
from mmfoundation.video.optflow import (
    dequantize_flow,
    flow_from_bytes,
    flow_warp,
    flowread,
    flowwrite,
    quantize_flow,
    sparse_flow_from_bytes,
)
from mmfoundation.video.processing import concat_video, convert_video, cut_video, resize_video
from mmfoundation.video.quantization import dequantize, quantize

__all__ = [
    "VideoReader",
    "concat_video",
    "convert_video",
    "cut_video",
    "dequantize",
    "dequantize_flow",
    "flow_from_bytes",
    "flow_warp",
    "flowread",
    "flowwrite",
    "frames2video",
    "quantize",
    "quantize_flow",
    "resize_video",
    "sparse_flow_from_bytes",
]
