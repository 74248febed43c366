"""Turning a model's input back into images."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mmfoundation.image.photometric import imdenormalize

if TYPE_CHECKING:
    import torch

__all__ = ["tensor2imgs"]


def tensor2imgs(
    tensor: "torch.Tensor", mean: ArrayLike | None = None, std: ArrayLike | None = None, to_rgb: bool = True
) -> list[np.ndarray]:
    """Undo `imnormalize` on a batch, given the arguments that it had.

    Args:
        tensor: Shape (N, 3, H, W) or (N, 1, H, W), on any device.
        mean: What was subtracted; 0 by default.
        std: What it was divided by; 1 by default.
        to_rgb: Whether the tensor is RGB, and so must be turned back into BGR.

    Returns:
        N uint8 arrays of shape (H, W, 3) or (H, W).
    """
    import torch

    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"tensor must be a torch.Tensor, got {type(tensor).__name__}")
    if tensor.ndim != 4 or tensor.shape[1] not in (1, 3):
        raise ValueError(f"tensor must have shape (N, 1 or 3, H, W), got {tuple(tensor.shape)}")
    batch = tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32))
    mean = np.asarray(0 if mean is None else mean, np.float32)
    std = np.asarray(1 if std is None else std, np.float32)
    return [
        imdenormalize(img, mean, std, to_rgb).clip(0, 255).astype(np.uint8, order="C")
        for img in batch.permute(0, 2, 3, 1).squeeze(3).numpy()
    ]
