"""Telling from a TIFF's header when OpenCV or Pillow has not read what the file holds."""

import io
import struct
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import TiffImagePlugin as Tiff

from mmfoundation.image._arrays import count_channels

__all__ = ["TiffLayout", "tiff_layout"]

_GREY, _RGB = (0, 1), (2,)  # Values of PhotometricInterpretation.
_BIG_TIFF = b"II+\0"
_ALPHA = (1, 2)  # Values of ExtraSamples.


@dataclass(frozen=True)
class TiffLayout:
    """The samples of a TIFF's first image. `bands` leaves out an 8-bit alpha."""

    bands: int
    bits: int
    colors: int
    in_planes: bool

    def is_misread_as(self, img: np.ndarray, unchanged: bool) -> bool:
        """Whether a decoder that gave `img` has dropped or shuffled bands."""
        if self.bands == 1:
            return False
        if self.in_planes and img.itemsize > 1:  # OpenCV takes deep planes for interleaved pixels.
            return True
        if self.colors in _GREY:  # Bands of data, of which the decoders make one grey.
            return not unchanged or count_channels(img) < self.bands
        return unchanged and self.colors in _RGB and count_channels(img) < self.bands

    def remedy(self, unchanged: bool) -> str:
        """How else to read a file on which a decoder has failed."""
        holds = f"it holds {self.bands} band(s) of {self.bits} bits"
        if self.bits > 16 and not unchanged:
            return f'{holds}; read it with flag="unchanged", or with backend="tifffile"'
        return f'{holds}; read it with backend="tifffile"'


def tiff_layout(content: bytes) -> TiffLayout | None:
    """Read the header; None if `content` is no TIFF or its header is broken."""
    if bytes(content[:4]) not in Tiff.PREFIXES:
        return None
    file = io.BytesIO(content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Pillow knows a BigTIFF's header in one byte order only, but takes the order separately.
            header = _BIG_TIFF + bytes(content[4:16]) if 43 in content[2:4] else bytes(content[:8])
            tags = Tiff.ImageFileDirectory_v2(header, prefix=bytes(content[:2]))
            file.seek(tags.next)
            tags.load(file)
            bits = max(tags.get(Tiff.BITSPERSAMPLE, [1]))
            has_alpha = bits <= 8 and any(kind in _ALPHA for kind in tags.get(Tiff.EXTRASAMPLES, ()))
            bands = tags[Tiff.SAMPLESPERPIXEL] - has_alpha if Tiff.SAMPLESPERPIXEL in tags else 1
            in_planes = tags.get(Tiff.PLANAR_CONFIGURATION) == 2
            return TiffLayout(bands, bits, tags[Tiff.PHOTOMETRIC_INTERPRETATION], in_planes)
    except (KeyError, OverflowError, SyntaxError, TypeError, ValueError, struct.error):
        return None
