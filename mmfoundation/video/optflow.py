"""Optical flow: (H, W, 2) arrays of each pixel's movement (right, down), in pixels."""

import os
import struct
from typing import Any

import cv2
import numpy as np

from mmfoundation.fileio import FileClient
from mmfoundation.image import imfrombytes, imread, imwrite
from mmfoundation.image._arrays import check_choice, check_image, saturate
from mmfoundation.utils import StrPath
from mmfoundation.video import quantization

__all__ = [
    "dequantize_flow",
    "flow_from_bytes",
    "flow_warp",
    "flowread",
    "flowwrite",
    "quantize_flow",
    "sparse_flow_from_bytes",
]

_FLO_HEADER = struct.Struct("<4sII")  # Middlebury's tag, the width and the height
_FLO_TAG = b"PIEH"
_LEVELS = 255  # Odd, so that zero is the middle of a bin.


def flowread(
    flow_or_path: np.ndarray | StrPath,
    quantize: bool = False,
    concat_axis: int = 0,
    *args: Any,
    **kwargs: Any,
) -> np.ndarray:
    """Read what `flowwrite` wrote, as float32. An array is checked and returned as it is.

    Further arguments go to `dequantize_flow`. A broken file raises a ValueError that names it.
    """
    if isinstance(flow_or_path, np.ndarray):
        _check_flow(flow_or_path)
        return flow_or_path
    path = os.fspath(flow_or_path)
    if not quantize:
        return _parse_flo(FileClient.infer_client(None, path).get(path), path)
    _check_axis(concat_axis)
    halves = imread(path, "unchanged")
    if halves.ndim != 2 or halves.dtype != np.uint8 or halves.shape[concat_axis] % 2:
        raise ValueError(
            f"{path} is not a quantized flow, which is two uint8 grey images joined along axis "
            f"{concat_axis}: it is {halves.dtype} of shape {halves.shape}"
        )
    dx, dy = np.split(halves, 2, concat_axis)
    return dequantize_flow(dx, dy, *args, **kwargs).astype(np.float32)


def flowwrite(
    flow: np.ndarray,
    filename: StrPath,
    quantize: bool = False,
    concat_axis: int = 0,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Write a Middlebury .flo file to any storage that `FileClient` reaches. On disk this is atomic.

    With `quantize`, write a grey image instead: the two results of `quantize_flow`, which takes any
    further arguments, joined along `concat_axis`.
    """
    _check_flow(flow)
    path = os.fspath(filename)
    if quantize:
        _check_axis(concat_axis)
        imwrite(np.concatenate(quantize_flow(flow, *args, **kwargs), concat_axis), path)
    else:
        content = _FLO_HEADER.pack(_FLO_TAG, *flow.shape[1::-1]) + flow.astype("<f4").tobytes()
        FileClient.infer_client(None, path).put(content, path)


def flow_from_bytes(content: bytes) -> np.ndarray:
    """Decode a .flo file held in memory."""
    return _parse_flo(content, "the given bytes")


def sparse_flow_from_bytes(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Decode KITTI's 16-bit PNG into a flow and an (H, W) mask that is 1 where it is known, both float32."""
    img = imfrombytes(content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH, backend="cv2")
    if img.dtype != np.uint16:
        raise ValueError(f"a KITTI flow is a 16-bit PNG, got {img.dtype}")
    valid, dy, dx = img.astype(np.float32).transpose(2, 0, 1)
    return (np.dstack([dx, dy]) - 32768) / 64, valid


def quantize_flow(
    flow: np.ndarray, max_val: float = 0.02, norm: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return (dx, dy) as uint8 images that span -`max_val` to `max_val`.

    With `norm`, `max_val` is a share of the width and of the height; without, it is in pixels.
    """
    _check_flow(flow)
    dx, dy = (
        quantization.quantize(part / side if norm else part, -max_val, max_val, _LEVELS, np.uint8)
        for part, side in zip(flow.transpose(2, 0, 1), flow.shape[1::-1], strict=True)
    )
    return dx, dy


def dequantize_flow(dx: np.ndarray, dy: np.ndarray, max_val: float = 0.02, denorm: bool = True) -> np.ndarray:
    """Undo `quantize_flow`."""
    if dx.shape != dy.shape or dx.ndim < 2 or dx.shape[2:] not in ((), (1,)):
        raise ValueError(f"dx and dy must both be (H, W) or (H, W, 1), got {dx.shape} and {dy.shape}")
    flow = quantization.dequantize(np.dstack([dx, dy]), -max_val, max_val, _LEVELS)
    return flow * flow.shape[1::-1] if denorm else flow


def flow_warp(
    img: np.ndarray, flow: np.ndarray, filling_value: float = 0, interpolate_mode: str = "nearest"
) -> np.ndarray:
    """Give each pixel the value that `img` has where the flow points.

    Args:
        img: Shape (H, W) or (H, W, C). The result has its dtype and channels.
        flow: Shape (H, W, 2).
        filling_value: For flow that is NaN, or points beyond the centres of the outermost pixels.
        interpolate_mode: "nearest" or "bilinear".
    """
    check_image(img)
    _check_flow(flow)
    check_choice("interpolate_mode", interpolate_mode, ("nearest", "bilinear"))
    height, width = flow.shape[:2]
    if img.shape[:2] != (height, width):
        raise ValueError(
            f"img and flow must have the same height and width, got {img.shape} and {flow.shape}"
        )
    y, x = np.indices((height, width)) + flow.transpose(2, 0, 1)[::-1]
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    y, x, source = y[inside], x[inside], np.atleast_3d(img)
    warped = np.full_like(source, filling_value)
    if interpolate_mode == "nearest":
        warped[inside] = source[np.rint(y).astype(int), np.rint(x).astype(int)]
    else:
        warped[inside] = saturate(_sample_bilinear(source, y, x), img.dtype)
    return warped.reshape(img.shape)


def _sample_bilinear(img: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    # cv2.remap would round the positions to 1/32 of a pixel before OpenCV 5.
    rows, columns = (
        [(np.floor(at).astype(int), 1 - at % 1), (np.ceil(at).astype(int), at % 1)] for at in (y, x)
    )
    return np.sum([img[i, j] * (u * v)[:, None] for i, u in rows for j, v in columns], axis=0)


def _parse_flo(content: bytes, source: str) -> np.ndarray:
    if len(content) < _FLO_HEADER.size or content[:4] != _FLO_TAG:
        raise ValueError(f"cannot read a flow from {source}: it has no .flo header")
    _, width, height = _FLO_HEADER.unpack_from(content)
    count = height * width * 2
    if len(content) < _FLO_HEADER.size + 4 * count:
        raise ValueError(f"cannot read a flow from {source}: it is too short for {width} x {height} pixels")
    return np.frombuffer(content, "<f4", count, _FLO_HEADER.size).reshape(height, width, 2).astype(np.float32)


def _check_flow(flow: np.ndarray) -> None:
    if flow.shape[2:] != (2,):
        raise ValueError(f"a flow has shape (H, W, 2), got {flow.shape}")


def _check_axis(concat_axis: int) -> None:
    if concat_axis not in (0, 1):
        raise ValueError(f"concat_axis must be 0 or 1, got {concat_axis!r}")
