"""The shift in the first stage of TIN's ResNet-50."""

from functools import partial

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes

__all__ = ["WORKLOADS"]

_CLIPS, _FRAMES, _GROUPS = 6, 8, 4


def _with_index_select(clips: Tensor, shift: Tensor) -> Tensor:
    runs = torch.arange(_CLIPS * _FRAMES * _GROUPS, device=clips.device).view(_CLIPS, _FRAMES, _GROUPS)
    frames = torch.arange(_FRAMES, device=clips.device)[:, None] - shift[:, None]
    outside = (frames < 0) | (frames >= _FRAMES)
    sources = (runs - shift[:, None] * _GROUPS).masked_fill(outside, 0)
    moved = clips.view(runs.numel(), -1).index_select(0, sources.flatten())
    return moved.mul_(~outside.view(-1, 1)).view_as(clips)


def _tin_shift(train: bool) -> Workload:
    clips, shift = torch.randn(_CLIPS, _FRAMES, 64, 56 * 56), torch.randint(-2, 3, (_CLIPS, _GROUPS))
    ours, peer = (partial(function, shift=shift) for function in (ops.tin_shift, _with_index_select))
    return race(ours, peer, clips, train=train, traffic=size_in_bytes(clips, clips))


WORKLOADS: dict[str, Maker] = {"tin-shift-train": partial(_tin_shift, train=True)}
