"""The image functions' processor time beside mmcv 2's, in one process and on one thread."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import mmcv
import numpy as np

from mmfoundation import image

__all__ = ["compare_speed"]

SIZES = (64, 48), (256, 192), (800, 1216)
ROUNDS = 7
_MEAN, _STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])  # type: ignore[arg-type]


def _detection(library: Any, img: np.ndarray) -> np.ndarray:
    flipped = library.imflip(library.imrescale(img, 1.1))
    return library.impad_to_multiple(library.imnormalize(flipped, _MEAN, _STD), 32)


CALLS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "rescale, flip, normalize, pad": _detection,
    "imnormalize": lambda m, x: m.imnormalize(x, _MEAN, _STD),
    "imnormalize, float32": lambda m, x: m.imnormalize(x.astype(np.float32), _MEAN, _STD),
    "impad": lambda m, x: m.impad(x, shape=(len(x) + 9, x.shape[1] + 9), pad_val=(114, 114, 114)),
    "impad, mirrored": lambda m, x: m.impad(x[:, ::-1], padding=(0, 0, 9, 9)),
    "impad_to_multiple": lambda m, x: m.impad_to_multiple(x, 27),
    "imresize": lambda m, x: m.imresize(x, (len(x) * 3 // 5, len(x) * 3 // 4)),
    "imresize, mirrored": lambda m, x: m.imresize(x[:, ::-1], (len(x) * 3 // 5, len(x) * 3 // 4)),
    "imrescale": lambda m, x: m.imrescale(x, 0.7),
    "imflip": lambda m, x: m.imflip(x),
    "imcrop": lambda m, x: m.imcrop(x, np.array([2, 2, 30, 30])),
    "imrotate": lambda m, x: m.imrotate(x, 20),
    "imshear": lambda m, x: m.imshear(x, 0.2),
    "imtranslate": lambda m, x: m.imtranslate(x, 5),
    "cutout": lambda m, x: m.cutout(x, 16),
    "bgr2rgb": lambda m, x: m.bgr2rgb(x),
    "bgr2gray": lambda m, x: m.bgr2gray(x),
    "bgr2hsv": lambda m, x: m.bgr2hsv(x),
    "bgr2ycbcr": lambda m, x: m.bgr2ycbcr(x),
    "adjust_brightness": lambda m, x: m.adjust_brightness(x, 1.2),
    "adjust_color": lambda m, x: m.adjust_color(x, 1.2),
    "adjust_contrast": lambda m, x: m.adjust_contrast(x, 1.2),
    "adjust_hue": lambda m, x: m.adjust_hue(x, 0.2),
    "adjust_sharpness": lambda m, x: m.adjust_sharpness(x, 1.2),
    "auto_contrast": lambda m, x: m.auto_contrast(x),
    "imequalize": lambda m, x: m.imequalize(x),
    "lut_transform": lambda m, x: m.lut_transform(x, np.arange(256, dtype=np.uint8)),
    "posterize": lambda m, x: m.posterize(x, 4),
    "solarize": lambda m, x: m.solarize(x),
}


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def _best_seconds(calls: list[Callable[[], Any]]) -> list[float]:
    """Take turns, so that both meet the same machine."""
    repeats = 1
    while _seconds(calls[0], repeats) * repeats < 0.02:
        repeats *= 3
    best = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        best = [min(old, _seconds(call, repeats)) for old, call in zip(best, calls, strict=True)]
    return best


def compare_speed() -> list[str]:
    """Print a table. Timings are too noisy to fail on, so there are no faults to return."""
    cv2.setNumThreads(1)
    # Once a large block has been freed, as in any job, glibc stops returning pages after every call.
    np.ones(30_000_000, np.uint8)
    images = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in SIZES]
    print("\n| mmcv's µs / ours |", *(f"{height} x {width} |" for height, width in SIZES))
    print("| --- |" + " ---: |" * len(SIZES))
    for name, call in CALLS.items():
        times = (_best_seconds([partial(call, library, img) for library in (mmcv, image)]) for img in images)
        print(
            f"| {name} |", *(f"{a * 1e6:.1f} / {b * 1e6:.1f} = {a / b:.2f}x |" for a, b in times), flush=True
        )
    return []
