"""What `mmfoundation bench` times. Each module in a family's `_bench` has `WORKLOADS`, from names to makers.

A maker creates its tensors on the default device, which the benchmark sets.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

__all__ = ["Maker", "Workload", "detector_boxes", "race", "size_in_bytes", "timed_call"]


@dataclass(frozen=True)
class Workload:
    """Calls that give the same tensors: ours, and its peers by name.

    Attributes:
        traffic: The bytes that any implementation must read and write.
        flops: The arithmetic that any implementation must do, where that is what limits it.
    """

    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    traffic: int
    flops: int = 0


Maker = Callable[[], Workload]


def size_in_bytes(*tensors: Tensor) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def timed_call(function: Callable[..., Tensor], *inputs: Tensor, train: bool) -> Callable[[], Any]:
    """A call that returns `function`'s output, or if `train`, goes on to the gradients of `inputs`."""

    def with_backward() -> tuple[Tensor, ...]:
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        output = function(*leaves)
        return torch.autograd.grad(output, leaves, torch.ones_like(output))

    return with_backward if train else lambda: function(*inputs)


def race(
    ours: Callable[..., Tensor],
    peer: Callable[..., Tensor],
    *inputs: Tensor,
    train: bool,
    traffic: int,
    flops: int = 0,
) -> Workload:
    """`traffic` and `flops` are the forward's; gradients of the inputs take at least as much again."""
    ours, peer = (timed_call(function, *inputs, train=train) for function in (ours, peer))
    return Workload(ours, {"PyTorch": peer}, (1 + train) * traffic, (1 + train) * flops)


def detector_boxes(count: int, objects: int = 150, largest: float = 400, zoom: float = 1) -> Tensor:
    """Boxes that crowd around objects of log-uniform size, in a 1216 x 800 image enlarged by `zoom`."""
    centres = torch.rand(objects, 2) * torch.tensor([1216.0, 800.0]) * zoom
    sizes = 16 * (largest / 16) ** torch.rand(objects, 1) * (torch.rand(objects, 2) + 0.5)
    chosen = torch.randint(objects, (count,))
    centres = torch.normal(centres[chosen], 0.15 * sizes[chosen])
    halves = sizes[chosen] / 2 * torch.empty(count, 2).log_normal_(0, 0.2)
    return torch.cat([centres - halves, centres + halves], 1)
