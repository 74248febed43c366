"""The attention masks that transformers made for mmdet's text encoders until its version 5."""

from functools import cache
from importlib.metadata import version

import torch
from packaging.version import Version

__all__ = ["additive_mask", "mask_for_bert"]


@cache
def _expands_masks() -> bool:
    """Not asked at import, since mmdet imports its text encoders also where transformers is absent."""
    return Version(version("transformers")).major < 5


def additive_mask(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """What to add to scores (batch, heads, queries, keys), for a mask (batch, [queries,] keys)."""
    hidden = mask.reshape(len(mask), 1, -1, mask.shape[-1]) == 0
    return torch.zeros_like(hidden, dtype=dtype).masked_fill(hidden, torch.finfo(dtype).min)


def mask_for_bert(mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A mask of keys, or of pairs of tokens, in the form that the installed `BertModel` takes."""
    return mask if mask.dim() == 2 or _expands_masks() else additive_mask(mask, dtype)
