"""Reading and writing image files."""

import functools
import os
import warnings
from collections.abc import Sequence

import cv2
import numpy as np

from mmfoundation.fileio import FileClient
from mmfoundation.fileio.file_client import storage_args
from mmfoundation.image._arrays import check_choice, check_image, count_channels, survives_as
from mmfoundation.image._decoders import DECODERS, FLAGS, decode
from mmfoundation.image.colorspace import bgr2rgb

__all__ = ["imfrombytes", "imread", "imwrite", "supported_backends", "use_backend"]

supported_backends = list(DECODERS)
_default_backend = "cv2"


def use_backend(backend: str) -> None:
    """Choose the decoder, one of `supported_backends`, for calls in this process that name none."""
    global _default_backend
    check_choice("backend", backend, DECODERS)
    _default_backend = backend


def imread(
    img_or_path: np.ndarray | str | os.PathLike,
    flag: str | int = "color",
    channel_order: str = "bgr",
    backend: str | None = None,
    file_client_args: dict | None = None,
    backend_args: dict | None = None,
) -> np.ndarray:
    """Read an image from any storage that `FileClient` reaches. An array is returned as it is.

    The last two arguments are those of `imwrite`, and the others those of `imfrombytes`.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is empty, truncated or not an image. The message names it.
    """
    if isinstance(img_or_path, np.ndarray):
        return img_or_path
    if not isinstance(img_or_path, (str, os.PathLike)):
        raise TypeError(f"img_or_path must be a path or a numpy array, got {type(img_or_path).__name__}")
    path = os.fspath(img_or_path)
    content = FileClient.infer_client(storage_args(file_client_args, backend_args, path), path).get(path)
    return _decode(content, path, flag, channel_order, backend)


def imfrombytes(
    content: bytes, flag: str | int = "color", channel_order: str = "bgr", backend: str | None = None
) -> np.ndarray:
    """Decode an image file held in memory; raise ValueError if it is empty, truncated or not an image.

    Args:
        content: The file's bytes.
        flag: "color" gives (H, W, 3) uint8 and "grayscale" (H, W) uint8, both turned as EXIF says unless
            "_ignore_orientation" is appended. "unchanged" keeps the file's depth and alpha, in BGR(A) order.
            The cv2 backend also takes OpenCV's `IMREAD_*` numbers.
        channel_order: "bgr" or "rgb", for the "color" flags.
        backend: "cv2", "pillow", "turbojpeg" (cv2 without EXIF) or "tifffile"; by default the one chosen
            with `use_backend`. tifffile gives every band as it is stored, whatever the other arguments say.
    """
    return _decode(content, "the given bytes", flag, channel_order, backend)


def _decode(content: bytes, source: str, flag: str | int, order: str, backend: str | None) -> np.ndarray:
    backend = backend or _default_backend
    check_choice("backend", backend, DECODERS)
    check_choice("channel_order", order.lower(), ("bgr", "rgb"))
    if not isinstance(flag, int):
        check_choice("flag", flag, FLAGS)
    if len(content) == 0:
        raise ValueError(f"cannot read an image from {source}: it is empty")
    try:
        img = decode(content, flag, backend)
    except ValueError as error:
        raise ValueError(f"cannot read an image from {source}: {error}") from error
    if backend == "tifffile":
        return img
    code = FLAGS[flag] if isinstance(flag, str) else flag
    is_color = code in (FLAGS["color"], FLAGS["color_ignore_orientation"]) and img.ndim == 3
    return bgr2rgb(img) if is_color and order.lower() == "rgb" else img


def imwrite(
    img: np.ndarray,
    file_path: str | os.PathLike,
    params: Sequence[int] | None = None,
    auto_mkdir: bool | None = None,
    file_client_args: dict | None = None,
    backend_args: dict | None = None,
) -> bool:
    """Write a grey, BGR or BGRA image in the format that its suffix names. On disk this is atomic.

    Args:
        img: Shape (H, W) or (H, W, C).
        file_path: Where to write it.
        params: OpenCV's `IMWRITE_*` settings, each followed by its value.
        auto_mkdir: Has no effect: missing folders are always made.
        file_client_args: Arguments for `FileClient`; by default it is chosen from the path.
        backend_args: The same, except that without a "backend" the path still chooses it.

    Returns:
        True. A failure raises, and so does one channel of integers, such as labels, that the format would
        clip. Any other image that it clips is written with a warning.
    """
    check_image(img)
    path = os.fspath(file_path)
    suffix = os.path.splitext(path)[1]
    try:
        encoded, content = cv2.imencode(suffix, img, params or ())
    except cv2.error as error:
        raise ValueError(f"cannot write {img.dtype} of shape {img.shape} to {path}: {error.err}") from error
    if not encoded:
        raise ValueError(f"cannot write {img.dtype} of shape {img.shape} to {path}: {suffix} cannot hold it")
    if img.dtype != np.uint8:
        _check_depth(img, suffix, path)
    FileClient.infer_client(storage_args(file_client_args, backend_args, path), path).put(
        content.tobytes(), path
    )
    return True


def _check_depth(img: np.ndarray, suffix: str, path: str) -> None:
    stored = _stored_dtype(suffix, img.dtype, count_channels(img))
    if stored == img.dtype or stored.kind == "f" or survives_as(img, stored):
        return
    problem = f"{suffix} stores {img.dtype} as {stored}"
    remedy = "scale the values, or write uint16 as .png, or int32 or float32 as .tif"
    if img.dtype.kind in "iu" and count_channels(img) == 1:
        raise ValueError(
            f"cannot write values from {img.min()} to {img.max()} to {path}: {problem}; {remedy}"
        )
    warnings.warn(f"an image loses values, because {problem}; {remedy}", stacklevel=3)


@functools.cache
def _stored_dtype(suffix: str, dtype: np.dtype, channels: int) -> np.dtype:
    """What a format makes of a dtype. That depends on how OpenCV was built, so it is tried."""
    content = cv2.imencode(suffix, np.zeros((64, 64, channels), dtype))[1]
    decoded = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    return dtype if decoded is None else decoded.dtype
