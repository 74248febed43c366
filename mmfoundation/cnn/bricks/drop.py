"""Dropout of elements and of whole residual branches."""

from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.registry import DROPOUT_LAYERS

__all__ = ["DropPath", "Dropout", "build_dropout", "drop_path"]


def build_dropout(cfg: LayerConfig, default_args: LayerConfig | None = None) -> Any:
    """Build a dropout layer, such as `dict(type="DropPath", drop_prob=0.1)`."""
    return DROPOUT_LAYERS.build(cfg, default_args=default_args)


def drop_path(x: Tensor, drop_prob: float = 0.0, training: bool = False) -> Tensor:
    """In training, zero each sample of (N, ...) with probability `drop_prob`, and scale the others up."""
    if not 0 <= drop_prob <= 1:
        raise ValueError(f"drop_prob must lie between 0 and 1, got {drop_prob}")
    if not training or drop_prob == 0:
        return x
    # Drawn in float32: bfloat16 has too few values to hit a small probability.
    kept = torch.rand(x.shape[:1] + (1,) * (x.ndim - 1), dtype=torch.float32, device=x.device) >= drop_prob
    return x * kept / (1 - drop_prob or 1)


@DROPOUT_LAYERS.register_module()
class DropPath(nn.Module):
    """Stochastic depth; see `drop_path`."""

    def __init__(self, drop_prob: float = 0.1) -> None:
        super().__init__()
        self.drop_prob = drop_prob

    def forward(self, x: Tensor) -> Tensor:
        return drop_path(x, self.drop_prob, self.training)

    def extra_repr(self) -> str:
        return f"drop_prob={self.drop_prob}"


@DROPOUT_LAYERS.register_module()
class Dropout(nn.Dropout):
    """`nn.Dropout` with the argument name of `DropPath`, so that a config can swap them."""

    def __init__(self, drop_prob: float = 0.5, inplace: bool = False) -> None:
        super().__init__(drop_prob, inplace)
