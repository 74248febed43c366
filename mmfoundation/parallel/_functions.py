"""Scatter tensors and lists of tensors, with the streams in the caller's hands."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.parallel.transfer import Target, as_device, hand_over, to_device

__all__ = ["Scatter", "get_input_device", "scatter", "synchronize_stream"]

Streams = Sequence[torch.cuda.Stream | None]


def get_input_device(input: Tensor | list) -> int:
    """The CUDA index of the first tensor in `input` that is on a GPU, or -1 if none is."""
    if isinstance(input, Tensor):
        return input.get_device() if input.is_cuda else -1
    indices = [get_input_device(item) for item in _as_list(input)]
    return next((index for index in indices if index != -1), -1)


def scatter(input: Tensor | list, devices: Sequence[Target], streams: Streams | None = None) -> Any:
    """Copy a tensor to the first device, or share out a list's items among the devices in equal runs.

    `[-1]` means the CPU. Copies from the CPU run on `streams`, one for each device, if these are given;
    call `synchronize_stream` before using the result.
    """
    targets = [as_device(device) for device in devices]

    def send(tensor: Tensor, slot: int) -> Tensor:
        stream = streams[slot] if streams else None
        if stream is None or not tensor.is_cpu:
            return to_device(tensor, targets[slot]).contiguous()
        with torch.cuda.stream(stream):
            return tensor.to(targets[slot], non_blocking=True).contiguous()

    return _share_out(send, input, range(len(targets)))


def synchronize_stream(output: Tensor | list, devices: Sequence[Target], streams: Streams) -> None:
    """Make what `scatter` copied on `streams` safe to use on each device's current stream."""

    def wait(tensor: Tensor, slot: int) -> None:
        if tensor.is_cuda and (stream := streams[slot]) is not None:
            hand_over(tensor, stream)

    _share_out(wait, output, range(len(devices)))


class Scatter:
    """`scatter` in the shape of torch's autograd function of the same name."""

    @staticmethod
    def forward(target_gpus: Sequence[Target], input: Tensor | list) -> tuple:
        """The scattered items of a list, or a tuple of the one scattered tensor."""
        output = scatter(input, target_gpus)
        return tuple(output) if isinstance(output, list) else (output,)


def _share_out(function: Callable[[Tensor, int], Any], value: Tensor | list, slots: Sequence[int]) -> Any:
    """Call `function` with each tensor and the position of the device that it falls to."""
    if not slots:
        raise ValueError("expected at least one device; [-1] means the CPU")
    if isinstance(value, Tensor):
        return function(value, slots[0])
    run = math.ceil(len(_as_list(value)) / len(slots))
    return [_share_out(function, item, [slots[index // run]]) for index, item in enumerate(value)]


def _as_list(value: object) -> list:
    if not isinstance(value, list):
        raise TypeError(f"expected a tensor or a list of tensors, got {type(value)}")
    return value
