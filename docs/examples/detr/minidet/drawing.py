"""Drawing detections."""

import colorsys
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmfoundation.image import bgr2rgb, rgb2bgr

from .tiling import Detections

__all__ = ["draw_detections"]


def draw_detections(image: np.ndarray, detections: Detections, names: Mapping[int, str]) -> np.ndarray:
    """Return a copy of a BGR image with each box and its caption, in one colour for each class."""
    picture = Image.fromarray(bgr2rgb(image))
    pen = ImageDraw.Draw(picture)
    line = max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(6 * line)
    rows = list(zip(*(field.tolist() for field in detections), strict=True))
    for box, _, label in rows:
        pen.rectangle(box, outline=_colour(label), width=line)
    for (x, y, _, _), score, label in reversed(rows):  # Captions go over all boxes, the best on top.
        caption = f"{names[label]} {score:.2f}"
        width, height = pen.textlength(caption, font) + 2 * line, 8 * line
        x, y = max(min(x, picture.width - width), 0), max(y - height, 0)
        pen.rectangle((x, y, x + width, y + height), fill=_colour(label))
        pen.text((x + line, y + height / 2), caption, "black", font, anchor="lm")
    return rgb2bgr(np.asarray(picture))


def _colour(label: int) -> tuple[int, ...]:
    hue = label * 0.618 % 1  # The golden ratio keeps neighbouring labels far apart.
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.6, 1))
