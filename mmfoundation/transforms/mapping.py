"""Running a pipeline on other keys than those it was written for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample, by_key
from mmfoundation.transforms.compose import Compose, Steps
from mmfoundation.transforms.randomness import cache_random_params

__all__ = ["KeyMapper", "TransformBroadcaster"]

_HIDDEN = object()  # Holds the place of a value that the inner pipeline does not see.


@TRANSFORMS.register_module()
class KeyMapper(BaseTransform):
    """Run a pipeline on a copy of the sample with keys renamed, and write chosen results back.

    Args:
        transforms: The inner pipeline, which must not drop the sample. None only renames.
        mapping: For each inner key, the outer key that it reads. A list or a dict of outer keys gathers
            their values in that shape, and `...` hides the key.
        remapping: For each inner key, the outer key that it writes, in the same notation.
        auto_remap: Use `mapping` as `remapping`, which is the default when there is none. With
            neither, every inner key is written back under its own name.
        allow_nonexist_keys: Hide an inner key whose outer key is missing. Otherwise it reads as None.
    """

    def __init__(
        self,
        transforms: Steps | None = None,
        mapping: Mapping[str, Any] | None = None,
        remapping: Mapping[str, Any] | None = None,
        auto_remap: bool | None = None,
        allow_nonexist_keys: bool = False,
    ) -> None:
        if auto_remap and remapping is not None:
            raise ValueError("give either remapping or auto_remap=True, not both")
        self.auto_remap = remapping is None if auto_remap is None else auto_remap
        self.transforms = Compose([] if transforms is None else transforms)
        self.mapping = mapping
        self.remapping = mapping if self.auto_remap else remapping
        self.allow_nonexist_keys = allow_nonexist_keys

    def __iter__(self) -> Iterator[Callable[[Sample], Any]]:
        return iter(self.transforms)

    def transform(self, results: Sample) -> Sample:
        inner = self._run({**results, **self._read(results, self.mapping or {})})
        written = inner.items() if self.remapping is None else _spread(inner, self.remapping)
        results.update({key: value for key, value in written if value is not _HIDDEN})
        return results

    def _read(self, results: Sample, keys: Any) -> Any:
        if isinstance(keys, Mapping):
            return {name: self._read(results, key) for name, key in keys.items()}
        if isinstance(keys, list | tuple):
            return type(keys)(self._read(results, key) for key in keys)
        return _HIDDEN if keys is ... else results.get(keys, _HIDDEN if self.allow_nonexist_keys else None)

    def _run(self, inner: Sample) -> Sample:
        changed = self.transforms({key: value for key, value in inner.items() if value is not _HIDDEN})
        if changed is None:
            raise ValueError(f"a transform inside {type(self).__name__} returned None: {self.transforms}")
        return {**inner, **changed}


@TRANSFORMS.register_module()
class TransformBroadcaster(KeyMapper):
    """A `KeyMapper` whose mapped values are sequences of one length. The pipeline runs on each position.

    Args:
        share_random_params: Give every position the same random parameters.
    """

    def __init__(
        self,
        transforms: Steps,
        mapping: Mapping[str, Any] | None = None,
        remapping: Mapping[str, Any] | None = None,
        auto_remap: bool | None = None,
        allow_nonexist_keys: bool = False,
        share_random_params: bool = False,
    ) -> None:
        super().__init__(transforms, mapping, remapping, auto_remap, allow_nonexist_keys)
        self.share_random_params = share_random_params

    def scatter_sequence(self, data: Sample) -> list[Sample]:
        """One sample for each position in the mapped keys, or in all keys if there is no mapping."""
        columns = {key: data[key] for key in self.mapping or data}
        for key, column in columns.items():
            if not isinstance(column, Sequence):
                raise TypeError(f"{key} must be a list to broadcast over, got {type(column).__name__}")
        lengths = {key: len(column) for key, column in columns.items()}
        if len(set(lengths.values())) != 1 or 0 in lengths.values():
            raise ValueError(f"the lists to broadcast over must have one length, above 0, got {lengths}")
        return [data | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _run(self, inner: Sample) -> Sample:
        with cache_random_params(self.transforms) if self.share_random_params else nullcontext():
            return by_key(list(map(super()._run, self.scatter_sequence(inner))))


def _spread(value: Any, keys: Any) -> Iterator[tuple[str, Any]]:
    """Pair the outer keys with the parts of `value`, which has their shape."""
    if isinstance(keys, Mapping):
        for name, key in keys.items():
            if not isinstance(value, Mapping) or name not in value:
                raise KeyError(f"the inner pipeline left no {name!r} to write to {key!r}")
            yield from _spread(value[name], key)
    elif isinstance(keys, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(keys):
            raise ValueError(f"the inner pipeline must leave a list of {len(keys)} values to write to {keys}")
        for part, key in zip(value, keys, strict=True):
            yield from _spread(part, key)
    elif keys is not ...:
        yield keys, value
