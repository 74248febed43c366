"""Decoders from a file's bytes to a BGR array. They raise ValueError for bytes that are no whole image."""

import io
import re
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

__all__ = ["DECODERS", "FLAGS"]

FLAGS = {
    "color": cv2.IMREAD_COLOR,
    "grayscale": cv2.IMREAD_GRAYSCALE,
    "unchanged": cv2.IMREAD_UNCHANGED,
    "color_ignore_orientation": cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION,
    "grayscale_ignore_orientation": cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION,
}
_UNREADABLE = "it is truncated, damaged or not an image"
_IMAGENET_MEAN_RGB = (124, 117, 104)


def _decode_with_cv2(content: bytes, flag: str | int) -> np.ndarray:
    try:
        img = cv2.imdecode(np.frombuffer(content, np.uint8), FLAGS[flag] if isinstance(flag, str) else flag)
    except cv2.error as error:
        raise ValueError(f"OpenCV refuses it: {error.err}") from error
    if img is None:
        raise ValueError(_UNREADABLE)
    return img


def _decode_with_pillow(content: bytes, flag: str | int) -> np.ndarray:
    if not isinstance(flag, str):
        raise TypeError(f"flag {flag} is one of OpenCV's numbers, which only the cv2 backend takes")
    try:
        picture = Image.open(io.BytesIO(content))
        if not _pillow_reads_faithfully(picture, flag):
            return _decode_with_cv2(content, flag)
        picture.load()
    except UnidentifiedImageError as error:
        raise ValueError(_UNREADABLE) from error
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from error

    img = np.array(picture if flag == "unchanged" else _convert(picture, flag))
    if img.ndim == 3 and img.shape[2] >= 3:
        img[..., [0, 2]] = img[..., [2, 0]]
    return img


def _pillow_reads_faithfully(picture: Image.Image, flag: str) -> bool:
    """Pillow clips 16-bit grey on the way to 8 bits, cuts 16-bit colour to 8, and has CMYK as four inks."""
    # The raw mode of a tile, such as "RGB;16B", is the only place that tells the depth in the file.
    deep = any(re.search(r"I;16|;16[BLN]", str(tile[3])) for tile in getattr(picture, "tile", ()))
    grey = len(picture.getbands()) == 1
    if flag == "unchanged":
        return picture.mode != "CMYK" and (grey or not deep)
    return not (grey and deep)


def _convert(picture: Image.Image, flag: str) -> Image.Image:
    if not flag.endswith("ignore_orientation"):
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "LA":  # Dropping the alpha would leave black text on a black ground.
        ground = Image.new("RGB", picture.size, _IMAGENET_MEAN_RGB)
        ground.paste(picture.convert("RGB"), mask=picture.getchannel("A"))
        picture = ground
    picture = picture.convert("RGB")
    return picture.convert("L") if flag.startswith("grayscale") else picture


DECODERS: dict[str, Callable[[bytes, str | int], np.ndarray]] = {
    "cv2": _decode_with_cv2,
    "pillow": _decode_with_pillow,
}
