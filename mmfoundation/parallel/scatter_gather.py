"""Split a batch among devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmfoundation.parallel.data_container import DataContainer
from mmfoundation.parallel.nested import map_leaves, map_tensors
from mmfoundation.parallel.transfer import Target, as_device, to_device

__all__ = ["scatter", "scatter_kwargs"]


def scatter(inputs: Any, target_gpus: Sequence[Target], dim: int = 0) -> list[Any]:
    """Split `inputs` into one batch of the same structure for each device.

    Tensors are cut along `dim`, each DataContainer is replaced by that device's group, and other values are
    shared. Copies from the CPU to a GPU run on a side stream, so they overlap with work already queued.

    Args:
        inputs: Any nesting of dicts, lists and tuples, usually from `collate`.
        target_gpus: CUDA indices, devices or their names. -1 is the CPU.
        dim: The batch dimension of plain tensors.

    Returns:
        The batches, in the order of `target_gpus`. There are fewer if the data does not reach every device.
    """
    devices = [as_device(target) for target in target_gpus]
    if not devices:
        raise ValueError("target_gpus must name at least one device; [-1] means the CPU")
    counts = set()

    def split(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            parts = _split_tensor(leaf, devices, dim)
        elif isinstance(leaf, DataContainer):
            parts = _split_container(leaf, devices)
        else:
            return leaf
        counts.add(len(parts))
        return _Split(parts)

    template = map_leaves(split, inputs)
    if len(counts) > 1:
        raise ValueError(f"the batch's fields fill different numbers of devices: {sorted(counts)}")
    return [_select(template, index) for index in range(counts.pop() if counts else len(devices))]


def scatter_kwargs(
    inputs: Any, kwargs: Any, target_gpus: Sequence[Target], dim: int = 0
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """`scatter` the arguments of a call: returns each device's positional and keyword arguments."""
    calls = scatter((() if inputs is None else inputs, kwargs or {}), target_gpus, dim)
    return tuple(call[0] for call in calls), tuple(call[1] for call in calls)


@dataclass
class _Split:
    """Stands for a value that differs from device to device."""

    parts: list[Any]


def _select(template: Any, index: int) -> Any:
    return map_leaves(lambda leaf: leaf.parts[index] if isinstance(leaf, _Split) else leaf, template)


def _split_tensor(tensor: Tensor, devices: list[torch.device], dim: int) -> list[Tensor]:
    chunks = tensor.chunk(len(devices), dim) if len(devices) > 1 else (tensor,)
    return [to_device(chunk, device) for chunk, device in zip(chunks, devices, strict=False)]


def _split_container(container: DataContainer, devices: list[torch.device]) -> list[Any]:
    groups = container.data if isinstance(container.data, list) else [container.data]
    if not 1 <= len(groups) <= len(devices):
        raise ValueError(
            f"a DataContainer holds {len(groups)} groups of samples for {len(devices)} device(s); "
            "collate with samples_per_gpu set to the batch size of one device"
        )
    if container.cpu_only:
        return groups
    return [_send(group, device) for group, device in zip(groups, devices, strict=False)]


def _send(group: Any, device: torch.device) -> Any:
    # Stacked HWC images come out channels-last, and models call view() on what they are given.
    return map_tensors(lambda tensor: to_device(tensor, device).contiguous(), group)
