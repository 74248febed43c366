"""NVIDIA's apex, as far as forks train with it: `amp` and `FusedLayerNorm`, on what torch now has itself."""

from mmfoundation.compat.stand_ins.apex import amp, normalization

__all__ = ["amp", "normalization"]
