"""Mirroring an image with its annotations."""

from collections.abc import Sequence

import numpy as np

from mmfoundation.image import imflip
from mmfoundation.image._arrays import check_choice
from mmfoundation.transforms._checks import check_probability, is_pair
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample
from mmfoundation.transforms.randomness import cache_randomness

__all__ = ["RandomFlip"]

_AXES = {"horizontal": [0], "vertical": [1], "diagonal": [0, 1]}  # x is 0, and y is 1


@TRANSFORMS.register_module()
class RandomFlip(BaseTransform):
    """Mirror "img", "gt_bboxes", "gt_keypoints" and "gt_seg_map"; set "flip" and "flip_direction".

    Keypoints keep their order: left and right are not exchanged.

    Args:
        prob: The chance of a flip, shared equally among the directions, or a list with one for each.
        direction: "horizontal", "vertical" or "diagonal", or a list of them.
        swap_seg_labels: Pairs of labels in "gt_seg_map" that a flip exchanges, such as the two arms.
    """

    def __init__(
        self,
        prob: float | Sequence[float] | None = None,
        direction: str | Sequence[str] = "horizontal",
        swap_seg_labels: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.prob, self.direction, self.swap_seg_labels = prob, direction, swap_seg_labels
        for chance in prob if isinstance(prob, Sequence) else [prob]:
            check_probability(chance)
        directions, chances = self._options()
        for way in directions:
            check_choice("direction", way, _AXES)
        if len(chances) != len(directions) or sum(chances) > 1 + 1e-9:
            raise ValueError(f"prob must have one number for each of {directions}, at most 1 in all: {prob}")
        if not all(map(is_pair, swap_seg_labels or ())):
            raise ValueError(f"swap_seg_labels must be a list of pairs, got {swap_seg_labels}")

    def transform(self, results: Sample) -> Sample:
        direction = self._choose_direction()
        results.update(flip=direction is not None, flip_direction=direction)
        if direction is not None:
            self._flip(results)
        return results

    def _options(self) -> tuple[list[str], list[float]]:
        """The directions, and the chance of each."""
        directions = [self.direction] if isinstance(self.direction, str) else list(self.direction)
        if isinstance(self.prob, Sequence):
            return directions, list(self.prob)
        return directions, [(self.prob or 0) / len(directions) for _ in directions]

    @cache_randomness
    def _choose_direction(self) -> str | None:
        directions, chances = self._options()
        choice = np.random.choice(len(directions) + 1, p=[*chances, max(1 - sum(chances), 0)])
        return directions[choice] if choice < len(directions) else None

    def _flip(self, results: Sample) -> None:
        direction = results["flip_direction"]
        results["img"] = imflip(results["img"], direction)
        for key, mirror in ("gt_bboxes", self._flip_bbox), ("gt_keypoints", self._flip_keypoints):
            if results.get(key) is not None:
                results[key] = mirror(results[key], results["img"].shape[:2], direction)
        if results.get("gt_seg_map") is not None:
            results["gt_seg_map"] = self._flip_seg_map(results["gt_seg_map"], direction)
            results["swap_seg_labels"] = self.swap_seg_labels

    def _flip_bbox(self, bboxes: np.ndarray, img_shape: Sequence[int], direction: str) -> np.ndarray:
        if bboxes.shape[-1] % 4:
            raise ValueError(f"boxes must have shape (..., 4 * k), got {bboxes.shape}")
        corners = bboxes.reshape(-1, 2, 2).copy()
        for axis in _AXES[direction]:
            corners[..., axis] = img_shape[1 - axis] - corners[:, ::-1, axis]
        return corners.reshape(bboxes.shape)

    def _flip_keypoints(self, keypoints: np.ndarray, img_shape: Sequence[int], direction: str) -> np.ndarray:
        points = keypoints.copy()
        for axis in _AXES[direction]:
            points[..., axis] = img_shape[1 - axis] - points[..., axis]
        return points

    def _flip_seg_map(self, seg_map: np.ndarray, direction: str) -> np.ndarray:
        mirrored = imflip(seg_map, direction)
        swapped = mirrored.copy() if self.swap_seg_labels else mirrored
        for one, other in self.swap_seg_labels or ():
            swapped[mirrored == one], swapped[mirrored == other] = other, one
        return swapped
