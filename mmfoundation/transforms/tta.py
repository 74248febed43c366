"""Test-time augmentation: several views of one sample."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from mmfoundation.transforms._checks import as_pair, is_pair
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample, Step, build_step, by_key
from mmfoundation.transforms.compose import Compose, Steps

__all__ = ["MultiScaleFlipAug", "TestTimeAug"]

_RESIZE: Mapping[str, Any] = dict(type="Resize", keep_ratio=True)
_PACKED = ("inputs", "data_samples", "data_sample")
_FLIP: Mapping[str, Any] = dict(type="RandomFlip")


@TRANSFORMS.register_module()
class TestTimeAug(BaseTransform):
    """Run every pipeline that takes one transform from each list. Each key gets a list, with one per view."""

    __test__ = False  # Or pytest collects it wherever it is imported.

    def __init__(self, transforms: Sequence[Sequence[Step]]) -> None:
        if not all(isinstance(choices, Sequence) and choices for choices in transforms):
            raise ValueError(f"transforms must be a list of lists, none of them empty, got {transforms}")
        self.transforms = [[build_step(step) for step in choices] for choices in transforms]
        self.subroutines = [Compose(steps) for steps in product(*self.transforms)]

    def transform(self, results: Sample) -> Sample:
        return by_key([_view(pipeline, copy.deepcopy(results)) for pipeline in self.subroutines])


@TRANSFORMS.register_module()
class MultiScaleFlipAug(BaseTransform):
    """Resize to each scale, flip each way and not at all, and run `transforms` on every such view.

    Args:
        transforms: A pipeline that ends with the keys "inputs" and "data_samples" (or "data_sample").
            The result has a list under each.
        scales: One (width, height), or a list of them.
        scale_factor: One factor or a list of them, used if there are no `scales`.
        allow_flip: Whether to add flipped views.
        flip_direction: One direction or a list of them.
        resize_cfg: The transform that resizes, less its scale.
        flip_cfg: The transform that flips, less its probability and direction.
    """

    def __init__(
        self,
        transforms: Steps,
        scales: Sequence[Any] | None = None,
        scale_factor: Any = None,
        allow_flip: bool = False,
        flip_direction: str | Sequence[str] = "horizontal",
        resize_cfg: Mapping[str, Any] = _RESIZE,
        flip_cfg: Mapping[str, Any] = _FLIP,
    ) -> None:
        self.transforms = Compose(transforms)
        if scales is None:
            self.scale_key = "scale_factor"
            self.scales = scale_factor if isinstance(scale_factor, list) else [scale_factor or 1.0]
        else:
            self.scale_key = "scale"
            self.scales = [as_pair("a scale", scale) for scale in ([scales] if is_pair(scales) else scales)]
        self.allow_flip = allow_flip
        self.flip_direction = [flip_direction] if isinstance(flip_direction, str) else list(flip_direction)
        if self.flip_direction != ["horizontal"] and not allow_flip:
            warnings.warn("flip_direction is ignored without allow_flip=True", stacklevel=2)
        self.resize_cfg, self.flip_cfg = dict(resize_cfg), dict(flip_cfg)

        resizes = [build_step({**resize_cfg, self.scale_key: scale}) for scale in self.scales]
        directions = self.flip_direction if allow_flip else []
        flips = [[build_step({**flip_cfg, "prob": 1.0, "direction": way})] for way in directions]
        self._pipelines = [
            Compose([resize, *flip, self.transforms]) for resize, flip in product(resizes, [[], *flips])
        ]

    def transform(self, results: Sample) -> Sample:
        unflipped = {**results, "flip": False, "flip_direction": None}
        views = [_view(pipeline, copy.deepcopy(unflipped)) for pipeline in self._pipelines]
        packed = {key: values for key, values in by_key(views).items() if key in _PACKED}
        if "inputs" not in packed:
            raise KeyError(f'transforms must end by packing "inputs", but gave the keys {list(views[0])}')
        return packed


def _view(pipeline: Compose, results: Sample) -> Sample:
    view = pipeline(results)
    if not isinstance(view, dict):
        raise TypeError(f"a test-time pipeline must return a dict, got {type(view).__name__} from {pipeline}")
    return view
