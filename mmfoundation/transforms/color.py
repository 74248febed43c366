"""Transforms that change the values of pixels."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmfoundation.image import hsv2bgr, imnormalize
from mmfoundation.image._arrays import check_choice
from mmfoundation.transforms._checks import check_probability
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample
from mmfoundation.transforms.randomness import cache_randomness

__all__ = ["Normalize", "RandomGrayscale"]


@TRANSFORMS.register_module()
class Normalize(BaseTransform):
    """Do `imnormalize` to "img", and record the arguments in "img_norm_cfg"."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], to_rgb: bool = True) -> None:
        self.mean, self.std, self.to_rgb = np.array(mean, np.float32), np.array(std, np.float32), to_rgb

    def transform(self, results: Sample) -> Sample:
        results["img_norm_cfg"] = {"mean": self.mean, "std": self.std, "to_rgb": self.to_rgb}
        results["img"] = imnormalize(results["img"], **results["img_norm_cfg"])
        return results


@TRANSFORMS.register_module()
class RandomGrayscale(BaseTransform):
    """Turn "img" grey with probability `prob`, which is drawn from Python's `random`.

    Grey or not, the result is uint8, an HSV image comes out as BGR, and (H, W) as (H, W, 1).

    Args:
        keep_channels: Repeat the grey in every channel. Otherwise its shape is (H, W).
        channel_weights: Each channel's share of the grey, in any unit.
        color_format: "bgr", "rgb" or "hsv".
    """

    def __init__(
        self,
        prob: float = 0.1,
        keep_channels: bool = False,
        channel_weights: Sequence[float] = (1.0, 1.0, 1.0),
        color_format: str = "bgr",
    ) -> None:
        check_probability(prob)
        check_choice("color_format", color_format, ("bgr", "rgb", "hsv"))
        if not sum(channel_weights) > 0:
            raise ValueError(f"channel_weights must have a positive sum, got {channel_weights}")
        self.prob, self.keep_channels = prob, keep_channels
        self.channel_weights, self.color_format = channel_weights, color_format

    @cache_randomness
    def _random_prob(self) -> float:
        return random.random()

    def transform(self, results: Sample) -> Sample:
        img: Any = np.atleast_3d(hsv2bgr(results["img"]) if self.color_format == "hsv" else results["img"])
        channels, weights = img.shape[2], self.channel_weights
        if self._random_prob() < self.prob and channels > 1:
            if len(weights) != channels:
                raise ValueError(f"the image has {channels} channels, but channel_weights is {weights}")
            img = sum(img[..., i] * share for i, share in enumerate(np.divide(weights, sum(weights))))
            img = img[..., None].repeat(channels, axis=2) if self.keep_channels else img
        results["img"] = img.astype(np.uint8)
        return results
