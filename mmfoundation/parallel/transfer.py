"""Copy tensors to a device without making the copy wait for the work queued there."""

import functools
import itertools

import torch
from torch import Tensor, nn

__all__ = ["Target", "as_device", "device_of", "hand_over", "to_device"]

Target = int | str | torch.device
"""A device, its name, a CUDA index, or -1 for the CPU."""


def as_device(target: Target) -> torch.device:
    """The device that `target` stands for, once it is known to exist."""
    if isinstance(target, str | torch.device):
        device = torch.device(target)
    else:
        device = torch.device("cpu") if target == -1 else torch.device("cuda", target)
    if device.type != "cuda":
        return device
    if not torch.cuda.is_available():
        raise RuntimeError(f"cannot send data to {device}: no CUDA GPU is available. Use -1 for the CPU")
    if device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    if device.index >= torch.cuda.device_count():
        raise RuntimeError(f"cannot send data to {device}: {torch.cuda.device_count()} GPU(s) are visible")
    return device


def device_of(module: nn.Module) -> torch.device:
    """Where the module's first parameter or buffer is; the CPU if it has none."""
    first = next(itertools.chain(module.parameters(), module.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, ready for use on that device's current stream."""
    if device.type != "cuda" or not tensor.is_cpu or tensor.layout != torch.strided:
        return tensor.to(device)
    stream = _copy_stream(device)
    with torch.cuda.stream(stream):
        copied = tensor.to(device, non_blocking=True)
    hand_over(copied, stream)
    return copied


def hand_over(tensor: Tensor, stream: torch.cuda.Stream) -> None:
    """Make a CUDA tensor that is being written on `stream` safe to use on the current stream."""
    current = torch.cuda.current_stream(tensor.device)
    current.wait_stream(stream)
    # The memory belongs to `stream`, whose next copy could reuse it while the current stream still reads.
    tensor.record_stream(current)


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
