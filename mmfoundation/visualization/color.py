"""Colours, in BGR order."""

from enum import Enum
from numbers import Integral
from typing import TypeAlias

import numpy as np

from mmfoundation.image._arrays import check_choice

__all__ = ["Color", "ColorLike", "color_val"]


class Color(Enum):
    """The corners of the colour cube."""

    black = (0, 0, 0)
    blue = (255, 0, 0)
    cyan = (255, 255, 0)
    green = (0, 255, 0)
    magenta = (255, 0, 255)
    red = (0, 0, 255)
    white = (255, 255, 255)
    yellow = (0, 255, 255)


ColorLike: TypeAlias = Color | str | int | tuple | np.ndarray


def color_val(color: ColorLike) -> tuple[int, ...]:
    """Return (blue, green, red) from a `Color` or its name, a grey level, or three values from 0 to 255."""
    if isinstance(color, str):
        check_choice("color", color, Color.__members__)
        color = Color[color]
    if isinstance(color, Color):
        return color.value
    if not isinstance(color, Integral | tuple | np.ndarray):
        raise TypeError(f"color must be a Color, a name, an int, a tuple or an array, got {color!r}")
    levels = np.full(3, color) if isinstance(color, Integral) else np.asarray(color)
    if levels.shape != (3,) or not 0 <= levels.min() <= levels.max() <= 255:
        raise ValueError(f"color must be three values from 0 to 255, got {color!r}")
    return tuple(map(int, levels))
