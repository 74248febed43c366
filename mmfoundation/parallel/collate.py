"""Join samples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import default_collate

from mmfoundation.parallel.data_container import DataContainer

__all__ = ["collate"]


def collate(batch: Sequence[Any], samples_per_gpu: int = 1) -> Any:
    """Join samples field by field, like torch's `default_collate` but aware of `DataContainer`.

    A DataContainer field becomes one DataContainer holding a group for every `samples_per_gpu` samples.
    A group is an (N, ...) tensor if the field is stacked, and a list of N values otherwise.

    Args:
        batch: Samples with the same structure of mappings and sequences.
        samples_per_gpu: How many samples each device is to get.
    """
    if not isinstance(batch, Sequence) or isinstance(batch, str | bytes):
        raise TypeError(f"batch must be a sequence of samples, got {type(batch).__name__}")
    if not batch:
        raise ValueError("batch holds no samples")
    if samples_per_gpu < 1:
        raise ValueError(f"samples_per_gpu must be at least 1, got {samples_per_gpu}")
    return _collate(batch, samples_per_gpu, "sample")


def _collate(values: Sequence[Any], group_size: int, field: str) -> Any:
    first = values[0]
    if any(isinstance(value, DataContainer) for value in values):
        return _collate_containers(values, group_size, field)
    if isinstance(first, str | bytes):
        return list(values)
    if isinstance(first, Mapping):
        for index, value in enumerate(values):
            if missing := [key for key in first if key not in value]:
                raise KeyError(f"{field}[{missing[0]!r}] is in sample 0 but not in sample {index}")
        return {key: _collate([v[key] for v in values], group_size, f"{field}[{key!r}]") for key in first}
    if isinstance(first, Sequence):
        lengths = [len(value) for value in values]
        if len(set(lengths)) > 1:
            raise ValueError(f"{field} has unequal lengths {lengths}; wrap it in a DataContainer")
        return [_collate([v[i] for v in values], group_size, f"{field}[{i}]") for i in range(len(first))]
    return _stack(values, field)


def _collate_containers(values: Sequence[Any], group_size: int, field: str) -> DataContainer:
    if not all(isinstance(value, DataContainer) for value in values):
        raise TypeError(f"{field} is a DataContainer in some samples but not in all")
    first = values[0]
    groups = [values[start : start + group_size] for start in range(0, len(values), group_size)]
    data: list[Any]
    if first.stack and not first.cpu_only:
        data = [_stack(_pad_to_largest(group, field), field) for group in groups]
    else:
        data = [[container.data for container in group] for group in groups]
    return DataContainer(data, first.stack, first.padding_value, first.cpu_only, first.pad_dims)


def _pad_to_largest(group: Sequence[DataContainer], field: str) -> list[Tensor]:
    tensors = [container.data for container in group]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{field} has stack=True, so it must hold a tensor, got {type(tensor).__name__}")
    pad_dims = group[0].pad_dims
    if pad_dims is None:
        return tensors
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if any(len(shape) < pad_dims or shape[:-pad_dims] != shapes[0][:-pad_dims] for shape in shapes):
        raise ValueError(
            f"{field} has pad_dims={pad_dims}, so its tensors need that many dimensions "
            f"and must agree in the ones before them, got shapes {shapes}"
        )
    largest = {dim: max(shape[dim] for shape in shapes) for dim in range(-1, -pad_dims - 1, -1)}
    padded = []
    for tensor, container in zip(tensors, group, strict=True):
        margins = [margin for dim, size in largest.items() for margin in (0, size - tensor.size(dim))]
        padded.append(pad(tensor, margins, value=container.padding_value) if any(margins) else tensor)
    return padded


def _stack(values: Sequence[Any], field: str) -> Any:
    shapes = [tuple(value.shape) for value in values if hasattr(value, "shape")]
    if len(set(shapes)) > 1:
        raise ValueError(f"{field} has unequal shapes {shapes}; use a DataContainer that pads or lists them")
    try:
        return default_collate(list(values))  # in a worker, this stacks straight into shared memory
    except TypeError as error:
        raise TypeError(f"{field} cannot be stacked; use DataContainer(cpu_only=True). {error}") from None
