"""Focal losses of 100,000 anchors over 80 classes."""

from functools import partial

import torch
import torchvision
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, size_in_bytes, timed_call

__all__ = ["WORKLOADS"]

_ROWS, _CLASSES = 100_000, 80


def _sigmoid(train: bool, reduction: str = "sum") -> Workload:
    logits, labels = torch.randn(_ROWS, _CLASSES) - 3, torch.randint(_CLASSES + 1, (_ROWS,))
    one_hot = (labels[:, None] == torch.arange(_CLASSES)).float()
    ours = partial(ops.sigmoid_focal_loss, target=labels, reduction=reduction)
    peer = partial(torchvision.ops.sigmoid_focal_loss, targets=one_hot, reduction=reduction)
    passes = 1 + 2 * train + (reduction == "none") * (1 + train)
    return Workload(
        timed_call(ours, logits, train=train),
        {"torchvision": timed_call(peer, logits, train=train)},
        traffic=passes * size_in_bytes(logits),
    )


def _softmax(train: bool) -> Workload:
    logits, labels = torch.randn(_ROWS, _CLASSES), torch.randint(_CLASSES, (_ROWS,))

    def peer(logits: Tensor) -> Tensor:
        surprise = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return 0.25 * ((-surprise).expm1().square() * surprise).sum()

    return Workload(
        timed_call(partial(ops.softmax_focal_loss, target=labels, reduction="sum"), logits, train=train),
        {"torch": timed_call(peer, logits, train=train)},
        traffic=(1 + 2 * train) * size_in_bytes(logits),
    )


WORKLOADS: dict[str, Maker] = {
    "focal-loss": partial(_sigmoid, train=False),
    "focal-loss-train": partial(_sigmoid, train=True),
    "focal-loss-train-unreduced": partial(_sigmoid, train=True, reduction="none"),
    "focal-loss-softmax": partial(_softmax, train=False),
    "focal-loss-softmax-train": partial(_softmax, train=True),
}
