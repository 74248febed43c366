"""Optical flow as colour: hue for the direction and saturation for the speed (Baker et al., 2011)."""

from collections.abc import Sequence

import numpy as np

from mmfoundation.image import rgb2bgr
from mmfoundation.utils import StrPath
from mmfoundation.video import flowread
from mmfoundation.visualization.image import imshow

__all__ = ["flow2rgb", "flowshow", "make_color_wheel"]

# Red, yellow, green, cyan, blue and magenta, and the paper's number of steps from each to the next.
_HUES = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1]])
_STEPS = (15, 6, 4, 11, 13, 6)


def make_color_wheel(bins: Sequence[int] | None = None) -> np.ndarray:
    """Return (sum(bins), 3) RGB colours in [0, 1], once around the hues.

    Args:
        bins: The number of steps that start from red, yellow, green, cyan, blue and magenta.
    """
    steps = _STEPS if bins is None else bins
    if len(steps) != len(_HUES):
        raise ValueError(f"bins must be six numbers, got {bins}")
    arcs = zip(_HUES, np.roll(_HUES, -1, axis=0), steps, strict=True)
    return np.concatenate([np.linspace(*arc, endpoint=False, dtype=np.float32) for arc in arcs])


def flow2rgb(flow: np.ndarray, color_wheel: np.ndarray | None = None, unknown_thr: float = 1e6) -> np.ndarray:
    """Return an (H, W, 3) RGB image in [0, 1]: white where still, and fully saturated where fastest.

    Args:
        flow: Shape (H, W, 2).
        color_wheel: Shape (N, 3); `make_color_wheel()` by default.
        unknown_thr: Flow with a component beyond this, or NaN, is unknown and drawn black.
    """
    flow = flowread(flow)
    wheel = make_color_wheel() if color_wheel is None else color_wheel
    if wheel.shape[1:] != (3,):
        raise ValueError(f"color_wheel must have shape (N, 3), got {wheel.shape}")
    known = (np.abs(flow) <= unknown_thr).all(axis=2, keepdims=True)
    dx, dy = np.where(known, flow, 0).astype(float).transpose(2, 0, 1)
    direction, speed = np.arctan2(-dy, -dx), np.hypot(dx, dy)
    angles = np.linspace(-np.pi, np.pi, len(wheel))
    hue = np.dstack([np.interp(direction, angles, channel) for channel in wheel.T])
    saturation = speed[..., None] / speed.max(initial=np.finfo(float).eps)
    return (known * (1 - saturation * (1 - hue))).astype(np.result_type(flow, np.float32))


def flowshow(flow: np.ndarray | StrPath, win_name: str = "", wait_time: int = 0) -> None:
    """Pass the colours of a flow, or of a .flo file, to `imshow`."""
    imshow(rgb2bgr(flow2rgb(flowread(flow))), win_name, wait_time)
