"""Decoders from a file's bytes to an array. They raise ValueError for bytes that are no whole image."""

import io
import re
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mmfoundation.image._arrays import survives_as
from mmfoundation.image._tiff import tiff_layout
from mmfoundation.utils.imports import import_optional

__all__ = ["DECODERS", "FLAGS", "decode"]

FLAGS = {
    "color": cv2.IMREAD_COLOR,
    "grayscale": cv2.IMREAD_GRAYSCALE,
    "unchanged": cv2.IMREAD_UNCHANGED,
    "color_ignore_orientation": cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION,
    "grayscale_ignore_orientation": cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION,
}
_UNREADABLE = "it is truncated, damaged or not an image"
_IMAGENET_MEAN_RGB = (124, 117, 104)
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
# Bits that a JPEG decoder takes for pixels if it still wants any, also after each of the restart markers.
_JPEG_NOISE = b"".join(bytes(range(90, 154)) + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8))


def decode(content: bytes, flag: str | int, backend: str) -> np.ndarray:
    """Decode with one of `DECODERS`, and refuse a result that is not what the file holds."""
    decoder = DECODERS[backend]
    tiff = None if backend == "tifffile" else tiff_layout(content)
    unchanged = flag in ("unchanged", cv2.IMREAD_UNCHANGED)
    try:
        img = decoder(content, flag)
    except ValueError as error:
        if _lacks_only_end_marker(content):
            return decoder(bytes(content) + _JPEG_END, flag)
        if tiff:
            raise ValueError(f"{tiff.remedy(unchanged)}, unless it is damaged") from error
        raise
    if tiff and tiff.is_misread_as(img, unchanged):
        raise ValueError(f'{backend} would garble its {tiff.bands} bands; read it with backend="tifffile"')
    return img


def _lacks_only_end_marker(content: bytes) -> bool:
    """Whether a JPEG has all of its pixels: then nothing that follows its last byte changes them."""
    if bytes(content[:2]) != _JPEG_START:
        return False
    body = bytes(content).removesuffix(_JPEG_END[:1])
    try:
        plain, noisy = (Image.open(io.BytesIO(body + tail + _JPEG_END)) for tail in (b"", _JPEG_NOISE))
        return plain.tobytes() == noisy.tobytes()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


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

    if flag != "unchanged" and picture.mode in ("I", "F") and not survives_as(np.asarray(picture), np.uint8):
        raise ValueError('its values are not levels from 0 to 255; read it with flag="unchanged"')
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


def _decode_with_turbojpeg(content: bytes, flag: str | int) -> np.ndarray:
    """OpenCV's JPEG decoder is libjpeg-turbo, so all that differs is that EXIF is not read."""
    code = FLAGS[flag] if isinstance(flag, str) else flag
    return _decode_with_cv2(content, code | cv2.IMREAD_IGNORE_ORIENTATION)


def _decode_with_tifffile(content: bytes, flag: str | int) -> np.ndarray:
    tifffile = import_optional("tifffile", "tiff")
    try:
        img = tifffile.imread(io.BytesIO(content))
    except Exception as error:  # Each of its codecs has errors of its own.
        raise ValueError(f"tifffile refuses it: {error}") from error
    if not img.size:
        raise ValueError(_UNREADABLE)
    return img


DECODERS: dict[str, Callable[[bytes, str | int], np.ndarray]] = {
    "cv2": _decode_with_cv2,
    "pillow": _decode_with_pillow,
    "turbojpeg": _decode_with_turbojpeg,
    "tifffile": _decode_with_tifffile,
}
