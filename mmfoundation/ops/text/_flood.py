"""The flood that grows the kernels of words, and the checks that its two callers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mmfoundation.ops._native import OWN, Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import FLOATS, INTEGERS, accumulation_dtype, check_range, check_tensor

__all__ = ["Image", "as_image", "as_labels", "flood"]

Image = Tensor | np.ndarray


def as_image(name: str, value: Image, shape: Sequence[int | str]) -> Tensor:
    """An array or a tensor of real numbers, as a tensor on the CPU."""
    if isinstance(value, np.ndarray):
        value = torch.from_numpy(np.require(value, requirements=["C", "W"]))
    check_tensor(name, value, shape, dtypes=(torch.bool, *INTEGERS, *FLOATS))
    return value.detach().cpu()


def as_labels(name: str, value: Image, shape: Sequence[int | str], highest: int) -> Tensor:
    """The same, as int32 labels from 0 to `highest`."""
    labels = as_image(name, value, shape)
    check_tensor(name, labels, shape, dtypes=INTEGERS)
    for extreme in labels.aminmax() if labels.numel() else ():
        check_range(f"the labels in {name}", int(extreme), 0, highest)
    return labels.int()


class _Flood(Op):
    """Spreads (H, W) labels from their pixels among `sources`, breadth first, to the four neighbours.

    A pixel joins a label if it has none, lies in `mask`, and has an embedding nearer than `limit` to the
    label's row of `centres`. Of labels that arrive together, that of the first source in raster order wins.
    A label that has no row in `centres` does not spread.
    """

    name = "flood"

    @staticmethod
    def reference(
        labels: Tensor, sources: Tensor, mask: Tensor, embedding: Tensor, centres: Tensor, limit: float
    ) -> Tensor:
        points, centres = (each.to(accumulation_dtype(embedding)) for each in (embedding, centres))
        never = labels.numel()
        owners = functional.pad(labels.flatten(), (0, 1))  # By source, and 0 for `never`.
        places = torch.arange(never, device=labels.device).view(labels.shape)
        # The source of each pixel that the last round reached.
        front = places.where(sources & (labels > 0) & (labels < len(centres)), never)
        labels = labels.clone(memory_format=torch.contiguous_format)
        while (front < never).any():
            around = functional.pad(front, (1, 1, 1, 1), value=never)
            offers = torch.stack([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]])
            is_near = (points - centres[owners[offers]]).square().sum(3) < limit * limit
            front = offers.where(is_near & mask & (labels == 0), never).amin(0)
            labels += owners[front]
        return labels

    @staticmethod
    def check(
        labels: Tensor, sources: Tensor, mask: Tensor, embedding: Tensor, centres: Tensor, limit: float
    ) -> None:
        check_tensor("labels", labels, ("H", "W"), dtypes=[torch.int32])
        check_tensor("sources", sources, labels.shape, dtypes=[torch.bool], beside=labels)
        check_tensor("mask", mask, labels.shape, dtypes=[torch.bool], beside=labels)
        check_tensor("embedding", embedding, (*labels.shape, "D"), beside=labels)
        check_tensor("centres", centres, ("K", embedding.size(2)), beside=labels)
        check_range("distance_threshold", limit, 0, float("inf"))

    @staticmethod
    def fake(labels: Tensor, *_: Any) -> Tensor:
        return labels.new_empty(labels.shape)

    @staticmethod
    def forward(
        kernels: Kernels,
        labels: Tensor,
        sources: Tensor,
        mask: Tensor,
        embedding: Tensor,
        centres: Tensor,
        limit: float,
    ) -> Tensor:
        host = OWN.load("cpu") if kernels.is_cuda else kernels  # A flood is serial, and has no CUDA kernel.
        masks = (each.cpu().contiguous() for each in (sources, mask))
        floats = (each.to("cpu", accumulation_dtype(embedding)).contiguous() for each in (embedding, centres))
        grown = labels.to("cpu", copy=True, memory_format=torch.contiguous_format)
        host.flood(*masks, *floats, limit, grown)
        return grown.to(labels.device)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        labels = (torch.randint(1, 4, (9, 11)) * (torch.rand(9, 11) < 0.1)).int()
        masks = torch.rand(2, 9, 11) < 0.8
        return *(each.to(device) for each in (labels, *masks, torch.randn(9, 11, 2), torch.randn(4, 2))), 2.0


flood = _Flood()
