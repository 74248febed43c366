"""The formats of mmcv's flop counter, in which forks' `get_flops.py` print counts of their own."""

from collections.abc import Mapping

from torch import nn

__all__ = ["flops_to_string", "get_model_parameters_number", "params_to_string"]

_FLOPS = {"GFLOPs": 10**9, "MFLOPs": 10**6, "KFLOPs": 10**3}


def flops_to_string(flops: float, units: str | None = "GFLOPs", precision: int = 2) -> str:
    """Such as "4.09 GFLOPs". `units` may also be "MFLOPs" or "KFLOPs", or None for the largest that fits."""
    return _in_units(flops, _FLOPS, units, precision) or f"{flops} FLOPs"


def params_to_string(num_params: float, units: str | None = None, precision: int = 2) -> str:
    """Such as "25.56 M". `units` is "M" or "K", or None for the largest that fits."""
    sizes = {"M": 10**6, "K" if units else "k": 10**3}
    return _in_units(num_params, sizes, units, precision) or str(num_params)


def get_model_parameters_number(model: nn.Module) -> int:
    """How many of the model's numbers are trained."""
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def _in_units(count: float, sizes: Mapping[str, int], unit: str | None, precision: int) -> str | None:
    unit = unit or next((name for name, size in sizes.items() if count >= size), "")
    return f"{round(count / sizes[unit], precision)} {unit}" if unit in sizes else None
