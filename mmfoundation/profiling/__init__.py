"""Measure how fast a model, or one block of a transformer, runs."""

from mmfoundation.profiling.linears import QuantType, quantize_linear_layers, shard_linear_layers
from mmfoundation.profiling.model import ModelProfile, profile_model
from mmfoundation.profiling.throughput import measure_compute_rps

__all__ = [
    "ModelProfile",
    "QuantType",
    "measure_compute_rps",
    "profile_model",
    "quantize_linear_layers",
    "shard_linear_layers",
]
