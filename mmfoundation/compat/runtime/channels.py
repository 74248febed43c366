"""What OpenCV 4 did with many channels."""

from collections.abc import Callable
from typing import Any

import numpy as np

__all__ = ["any_channels"]

_MOST = 128


def any_channels(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Have an OpenCV function that treats all channels alike take them in groups, if they are too many."""

    def call(src: Any, *args: Any, **options: Any) -> np.ndarray:
        import cv2

        try:
            return function(src, *args, **options)
        except cv2.error:
            has_output = options.get("dst") is not None
            if has_output or np.ndim(src) != 3 or src.shape[2] <= _MOST:
                raise
        # Equal groups, since OpenCV rounds otherwise where there are only a few channels.
        groups = np.array_split(src, -(-src.shape[2] // _MOST), axis=2)
        return np.dstack([function(np.ascontiguousarray(group), *args, **options) for group in groups])

    return call
