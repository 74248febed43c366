"""Transforms that run others: in order, by chance, or one of several."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mmfoundation.transforms._checks import check_probability
from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample, Step, build_step
from mmfoundation.transforms.randomness import cache_randomness

__all__ = ["Compose", "RandomApply", "RandomChoice", "Steps"]

Steps = Step | Sequence[Step]


@TRANSFORMS.register_module()
class Compose(BaseTransform):
    """Run configs or callables in order. It returns None as soon as one of them does."""

    def __init__(self, transforms: Steps) -> None:
        steps = transforms if isinstance(transforms, Sequence) else [transforms]
        self.transforms = [build_step(step) for step in steps]

    def __iter__(self) -> Iterator[Callable[[Sample], Any]]:
        return iter(self.transforms)

    def transform(self, results: Sample) -> Any:
        for step in self.transforms:
            if (results := step(results)) is None:
                break
        return results


@TRANSFORMS.register_module()
class RandomApply(BaseTransform):
    """Run a pipeline with probability `prob`."""

    def __init__(self, transforms: Steps, prob: float = 0.5) -> None:
        check_probability(prob)
        self.transforms, self.prob = Compose(transforms), prob

    def __iter__(self) -> Iterator[Callable[[Sample], Any]]:
        return iter(self.transforms)

    @cache_randomness
    def random_apply(self) -> bool:
        return np.random.random() < self.prob

    def transform(self, results: Sample) -> Any:
        return self.transforms(results) if self.random_apply() else results


@TRANSFORMS.register_module()
class RandomChoice(BaseTransform):
    """Run one of several pipelines. `prob` gives the chance of each; by default they are equal."""

    def __init__(self, transforms: Sequence[Steps], prob: Sequence[float] | None = None) -> None:
        if not transforms:
            raise ValueError("transforms must hold at least one pipeline to choose")
        if prob is not None:
            if len(prob) != len(transforms) or not math.isclose(sum(prob), 1):
                raise ValueError(f"prob must be {len(transforms)} numbers that sum to 1, got {prob}")
            for chance in prob:
                check_probability(chance)
        self.transforms, self.prob = [Compose(pipeline) for pipeline in transforms], prob

    def __iter__(self) -> Iterator[Compose]:
        return iter(self.transforms)

    @cache_randomness
    def random_pipeline_index(self) -> int:
        return np.random.choice(len(self.transforms), p=self.prob)

    def transform(self, results: Sample) -> Any:
        return self.transforms[self.random_pipeline_index()](results)
