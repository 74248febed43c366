"""Turning a sample's values into tensors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mmfoundation.transforms.base import TRANSFORMS, BaseTransform, Sample

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["ImageToTensor", "ToTensor", "to_tensor"]


def to_tensor(data: Any) -> "Tensor":
    """Convert an array, a sequence or a number, which gets shape (1,)."""
    import torch  # The rest of the package does without it.

    if isinstance(data, torch.Tensor):
        return data
    if isinstance(data, np.ndarray):
        is_reversed = min(data.strides, default=0) < 0  # A flip leaves such a view, and torch has none.
        return torch.from_numpy(data.copy() if is_reversed else data)
    if isinstance(data, int | float):
        return torch.tensor([data], dtype=torch.int64 if isinstance(data, int) else torch.float32)
    if isinstance(data, np.number):
        return torch.from_numpy(np.array([data]))
    if isinstance(data, Sequence) and not isinstance(data, str):
        return torch.tensor(data)
    raise TypeError(f"cannot make a tensor from {type(data).__name__}")


@TRANSFORMS.register_module()
class ToTensor(BaseTransform):
    """Do `to_tensor` to each of `keys`. "a.b" names the entry "b" of the dict under "a"."""

    def __init__(self, keys: str | Sequence[str]) -> None:
        self.keys = [keys] if isinstance(keys, str) else keys

    def transform(self, results: Sample) -> Sample:
        for key in self.keys:
            value: Any = results
            for name in key.split("."):
                if isinstance(value, np.ndarray) or name not in value:
                    raise KeyError(f"the sample has no {key}")
                holder, value = value, value[name]
            holder[name] = to_tensor(value)
        return results


@TRANSFORMS.register_module()
class ImageToTensor(BaseTransform):
    """Turn the (H, W) or (H, W, C) image under each of `keys` into a contiguous (C, H, W) tensor."""

    def __init__(self, keys: str | Sequence[str]) -> None:
        self.keys = [keys] if isinstance(keys, str) else keys

    def transform(self, results: Sample) -> Sample:
        for key in self.keys:
            results[key] = to_tensor(np.atleast_3d(results[key]).transpose(2, 0, 1)).contiguous()
        return results
