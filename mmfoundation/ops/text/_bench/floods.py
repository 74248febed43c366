"""The post-processing of PSENet and PANet, on a page of 640 x 640 pixels with 160 words.

PyTorch has nothing like a flood, so there are no peers. Making the lists takes much of the time.
"""

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes

__all__ = ["WORKLOADS"]

_LINES, _WORDS = 20, 8


def _page() -> tuple[Tensor, Tensor]:
    """The mask of the words, and the labels of their kernels."""
    word, kernel = torch.zeros(2, 32, 80, dtype=torch.int32)
    word[8:24, 8:72], kernel[13:19, 14:66] = 1, 1
    numbers = torch.arange(1, _LINES * _WORDS + 1, dtype=torch.int32).view(_LINES, _WORDS)
    return word.repeat(_LINES, _WORDS).bool(), numbers.kron(kernel)


def _contour_expand() -> Workload:
    mask, labels = _page()
    masks = torch.stack([mask, labels.bool()])
    traffic = size_in_bytes(mask, labels, labels)
    return Workload(lambda: ops.contour_expand(masks, labels, 16, _LINES * _WORDS + 1), {}, traffic)


def _pixel_group() -> Workload:
    mask, labels = _page()
    maps = torch.rand(mask.shape), mask, torch.randn(*mask.shape, 4), labels, labels.bool()
    return Workload(lambda: ops.pixel_group(*maps, _LINES * _WORDS + 1, 3.0), {}, size_in_bytes(*maps))


WORKLOADS: dict[str, Maker] = {"contour-expand": _contour_expand, "pixel-group": _pixel_group}
