"""What every transform is, and the registry of them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmfoundation.registry import Registry
from mmfoundation.transforms.randomness import one_sample

__all__ = ["TRANSFORMS", "BaseTransform", "Sample", "Step", "build_step", "by_key"]

Sample = dict[str, Any]
Step = Mapping[str, Any] | Callable[[Sample], Any]

TRANSFORMS = Registry("transform")


class BaseTransform(ABC):
    """A step of a pipeline. Subclasses write `transform`, and users call the object."""

    def __call__(self, results: Sample) -> Any:
        with one_sample(self):
            return self.transform(results)

    @abstractmethod
    def transform(self, results: Sample) -> Any:
        """Update the sample and return it, or return None to drop it."""

    def __repr__(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        return f"{type(self).__name__}({', '.join(f'{name}={vars(self)[name]!r}' for name in names)})"


def build_step(step: Step) -> Callable[[Sample], Any]:
    """Build a transform from its config. A callable is one already."""
    if isinstance(step, Mapping):
        return TRANSFORMS.build(step)
    if not callable(step):
        raise TypeError(f"a transform is a config or a callable, got {step!r}")
    return step


def by_key(samples: Sequence[Sample]) -> Sample:
    """One sample whose values are lists, with None for a sample that lacks the key."""
    keys = dict.fromkeys(key for sample in samples for key in sample)
    return {key: [sample.get(key) for sample in samples] for key in keys}
