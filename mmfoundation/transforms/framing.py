"""Adding and removing an image's margins."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmfoundation.image import impad
from mmfoundation.image._arrays import check_choice
from mmfoundation.transforms._checks import as_pair
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample, build_step

__all__ = ["CenterCrop", "Pad"]

_FILLS: Mapping[str, Any] = dict(img=0, seg=255)
_PAD: Mapping[str, Any] = dict(type="Pad")


@TRANSFORMS.register_module()
class Pad(BaseTransform):
    """Pad "img" and "gt_seg_map" at the bottom and the right.

    Args:
        size: The (width, height) to reach. It goes with neither of the next two.
        size_divisor: Round each side up to a multiple of this.
        pad_to_square: Make both sides as long as the longer.
        pad_val: The image's fill, or a dict with one for "img" and one for "seg".
        padding_mode: As in `impad`.
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        size_divisor: int | None = None,
        pad_to_square: bool = False,
        pad_val: Any = _FILLS,
        padding_mode: str = "constant",
    ) -> None:
        if (size is None) == (size_divisor is None and not pad_to_square):
            raise ValueError("give either size, or one or both of size_divisor and pad_to_square")
        if size_divisor is not None and size_divisor < 1:
            raise ValueError(f"size_divisor must be positive, got {size_divisor}")
        check_choice("padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
        self.size = None if size is None else as_pair("size", size)
        self.size_divisor, self.pad_to_square, self.padding_mode = size_divisor, pad_to_square, padding_mode
        self.pad_val = dict(pad_val) if isinstance(pad_val, Mapping) else {**_FILLS, "img": pad_val}

    def transform(self, results: Sample) -> Sample:
        self._pad_img(results)
        self._pad_seg(results)
        return results

    def _pad_img(self, results: Sample) -> None:
        shape = self.size[::-1] if self.size else results["img"].shape[:2]
        if self.pad_to_square:
            shape = (max(shape), max(shape))
        rounded = [side + -side % (self.size_divisor or 1) for side in shape]
        img = self._padded(results["img"], rounded, "img")
        results.update(img=img, img_shape=img.shape[:2], pad_shape=img.shape)
        results.update(pad_fixed_size=self.size, pad_size_divisor=self.size_divisor)

    def _pad_seg(self, results: Sample) -> None:
        if results.get("gt_seg_map") is not None:
            results["gt_seg_map"] = self._padded(results["gt_seg_map"], results["pad_shape"][:2], "seg")

    def _padded(self, img: np.ndarray, shape: Sequence[int], kind: str) -> np.ndarray:
        return impad(img, shape, pad_val=self.pad_val.get(kind, _FILLS[kind]), padding_mode=self.padding_mode)


@TRANSFORMS.register_module()
class CenterCrop(BaseTransform):
    """Keep the middle of "img" and "gt_seg_map", and move "gt_bboxes" and "gt_keypoints" with it.

    Keypoints that fall outside are put on the border and marked invisible.

    Args:
        crop_size: A side, or (width, height).
        auto_pad: Pad a smaller image up to `crop_size`. Otherwise the crop is smaller too.
        pad_cfg: The transform that pads, less its size.
        clip_object_border: Cut boxes off at the border.
    """

    def __init__(
        self,
        crop_size: int | Sequence[int],
        auto_pad: bool = False,
        pad_cfg: Mapping[str, Any] = _PAD,
        clip_object_border: bool = True,
    ) -> None:
        self.crop_size = as_pair("crop_size", crop_size)
        if min(self.crop_size) < 1:
            raise ValueError(f"crop_size must be positive, got {crop_size}")
        if auto_pad and "size" in pad_cfg:
            warnings.warn("the size in pad_cfg is ignored: it follows from crop_size", stacklevel=2)
        self.auto_pad, self.pad_cfg, self.clip_object_border = auto_pad, dict(pad_cfg), clip_object_border

    def transform(self, results: Sample) -> Sample:
        size = results["img"].shape[1::-1]
        if self.auto_pad and (enough := tuple(map(max, size, self.crop_size))) != size:
            results, size = build_step({**self.pad_cfg, "size": enough})(results), enough
        width, height = map(min, size, self.crop_size)
        left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)

        for key in "img", "gt_seg_map":
            if results.get(key) is not None:
                results[key] = results[key][top : top + height, left : left + width]
        results["img_shape"] = results["pad_shape"] = (height, width)
        if results.get("gt_bboxes") is not None:
            boxes = results["gt_bboxes"] - np.array([left, top] * 2)
            results["gt_bboxes"] = boxes.clip(0, [width, height] * 2) if self.clip_object_border else boxes
        if results.get("gt_keypoints") is not None:
            points = results["gt_keypoints"] - np.array([left, top, 0])
            places = points[..., :2]
            points[~((places >= 0) & (places < [width, height])).all(axis=-1), 2] = 0
            points[..., :2] = places.clip(0, [width, height])
            results["gt_keypoints"] = points
        return results
