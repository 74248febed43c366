"""Resizing an image with its annotations. Scales are (width, height)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmfoundation.image import imrescale, imresize
from mmfoundation.image.geometric import scale_size
from mmfoundation.transforms._checks import as_pair, is_pair
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample
from mmfoundation.transforms.randomness import cache_randomness

__all__ = ["RandomChoiceResize", "RandomResize", "Resize"]


@TRANSFORMS.register_module()
class Resize(BaseTransform):
    """Resize "img", "gt_seg_map", "gt_bboxes" and "gt_keypoints".

    It sets "scale", "img_shape", "keep_ratio", and "scale_factor", which is what x and y were multiplied by.

    Args:
        scale: A side, or (width, height).
        scale_factor: A factor, or one for x and one for y, used if there is no `scale`.
        keep_ratio: Read the scale as limits on the long and the short side, as `imrescale` does.
        clip_object_border: Keep boxes and keypoints within the image.
        backend: As in `imresize`.
        interpolation: As in `imresize`, for the image. Labels always take the nearest.
    """

    def __init__(
        self,
        scale: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        keep_ratio: bool = False,
        clip_object_border: bool = True,
        backend: str = "cv2",
        interpolation: str = "bilinear",
    ) -> None:
        if scale is None and scale_factor is None:
            raise ValueError("give scale or scale_factor")
        self.scale = None if scale is None else as_pair("scale", scale)
        self.scale_factor = None if scale_factor is None else as_pair("scale_factor", scale_factor)
        self.keep_ratio, self.clip_object_border = keep_ratio, clip_object_border
        self.backend, self.interpolation = backend, interpolation

    def transform(self, results: Sample) -> Sample:
        results["scale"] = self.scale or scale_size(results["img"].shape[1::-1], self.scale_factor)
        self._resize_img(results)
        self._resize_bboxes(results)
        self._resize_seg(results)
        self._resize_keypoints(results)
        return results

    def _resize_img(self, results: Sample) -> None:
        if (old := results.get("img")) is not None:
            new = self._resized(old, results["scale"], self.interpolation)
            factors = new.shape[1] / old.shape[1], new.shape[0] / old.shape[0]
            results.update(img=new, img_shape=new.shape[:2], scale_factor=factors, keep_ratio=self.keep_ratio)

    def _resize_seg(self, results: Sample) -> None:
        if (labels := results.get("gt_seg_map")) is not None:
            results["gt_seg_map"] = self._resized(labels, results["scale"], "nearest")

    def _resize_bboxes(self, results: Sample) -> None:
        if (boxes := results.get("gt_bboxes")) is not None:
            results["gt_bboxes"] = self._moved(boxes.reshape(-1, 2), results).reshape(boxes.shape)

    def _resize_keypoints(self, results: Sample) -> None:
        if (points := results.get("gt_keypoints")) is not None:
            results["gt_keypoints"] = points.copy()
            results["gt_keypoints"][..., :2] = self._moved(points[..., :2], results)

    def _resized(self, img: np.ndarray, scale: Any, interpolation: str) -> np.ndarray:
        resize = imrescale if self.keep_ratio else imresize
        return resize(img, scale, interpolation=interpolation, backend=self.backend)

    def _moved(self, points: np.ndarray, results: Sample) -> np.ndarray:
        points = points * np.array(results["scale_factor"])
        return points.clip(0, results["img_shape"][1::-1]) if self.clip_object_border else points


class _ResizeByChance(BaseTransform):
    """Draws a scale for another transform, which may be a downstream repo's."""

    def __init__(self, resize_type: Any, **resize_kwargs: Any) -> None:
        self.resize_cfg = dict(type=resize_type, **resize_kwargs)
        self.resize = TRANSFORMS.build({"scale": 0, **self.resize_cfg})

    def _resize_to(self, scale: Any, results: Sample) -> Sample:
        self.resize.scale = scale
        return self.resize(results)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, resize_cfg={self.resize_cfg})"


@TRANSFORMS.register_module()
class RandomChoiceResize(_ResizeByChance):
    """Resize to one of `scales`, and set "scale_idx" to its index.

    Args:
        scales: A list of whatever the transform takes as its `scale`.
        resize_type: The transform that resizes.
        **resize_kwargs: Its other arguments.
    """

    def __init__(self, scales: Any, resize_type: Any = "Resize", **resize_kwargs: Any) -> None:
        listed = scales if isinstance(scales, list) else [scales]
        if not listed or not all(isinstance(scale, int) or is_pair(scale) for scale in listed):
            raise ValueError(f"scales must be a list of (width, height) or of integers, got {scales}")
        self.scales = [scale if isinstance(scale, int) else tuple(scale) for scale in listed]
        super().__init__(resize_type, **resize_kwargs)

    @cache_randomness
    def _random_select(self) -> tuple[Any, int]:
        index = np.random.randint(len(self.scales))
        return self.scales[index], index

    def transform(self, results: Sample) -> Sample:
        scale, index = self._random_select()
        results = self._resize_to(scale, results)
        results["scale_idx"] = index
        return results


@TRANSFORMS.register_module()
class RandomResize(_ResizeByChance):
    """Resize to a scale drawn from a range.

    Args:
        scale: Two (width, height), between which each side is drawn by itself; or one, with `ratio_range`.
        ratio_range: The least and the most that a single `scale` is multiplied by.
        resize_type: The transform that resizes.
        **resize_kwargs: Its other arguments.
    """

    def __init__(
        self,
        scale: Sequence[Any],
        ratio_range: Sequence[float] | None = None,
        resize_type: Any = "Resize",
        **resize_kwargs: Any,
    ) -> None:
        if is_pair(scale):
            if ratio_range is None or not is_pair(ratio_range) or ratio_range[0] > ratio_range[1]:
                raise ValueError(f"a single scale needs ratio_range=(least, most), got {ratio_range}")
        elif not (isinstance(scale, Sequence) and len(scale) == 2 and all(map(is_pair, scale))):
            raise ValueError(f"scale must be one (width, height) or two of them, got {scale}")
        self.scale, self.ratio_range = scale, ratio_range
        super().__init__(resize_type, **resize_kwargs)

    @cache_randomness
    def _random_scale(self) -> tuple[int, ...]:
        if self.ratio_range and is_pair(self.scale):
            ratio = np.random.uniform(self.ratio_range[0], self.ratio_range[1])
            return tuple(int(side * ratio) for side in self.scale)
        return tuple(np.random.randint(min(ends), max(ends) + 1) for ends in zip(*self.scale, strict=True))

    def transform(self, results: Sample) -> Sample:
        results["scale"] = self._random_scale()
        return self._resize_to(results["scale"], results)
