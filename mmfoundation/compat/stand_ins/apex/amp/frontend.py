"""Turn mixed precision on, and save and restore its loss scales."""

import math
import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch

from mmfoundation.compat.stand_ins.apex.amp._amp_state import _amp_state
from mmfoundation.compat.stand_ins.apex.amp.casts import autocast_calls
from mmfoundation.compat.stand_ins.apex.amp.scaler import LossScaler
from mmfoundation.compat.stand_ins.apex.amp.steps import as_list, guard_steps

__all__ = ["initialize", "load_state_dict", "state_dict"]

_DEFAULT_SCALES: dict[str, float | str] = {"O0": 1.0, "O1": "dynamic", "O2": "dynamic", "O3": 1.0}
_TOO_SLOW_IN_HALF = {"cpu"}


def initialize(
    models: Any,
    optimizers: Any = None,
    enabled: bool = True,
    opt_level: str = "O1",
    cast_model_type: torch.dtype | None = None,
    patch_torch_functions: bool | None = None,
    keep_batchnorm_fp32: bool | str | None = None,
    master_weights: bool | None = None,
    loss_scale: float | str | None = None,
    cast_model_outputs: torch.dtype | None = None,
    num_losses: int = 1,
    verbosity: int = 1,
    min_loss_scale: float | None = None,
    max_loss_scale: float | None = 2.0**24,
) -> Any:
    """Prepare models and optimizers, in place, and return them as they were given.

    Args:
        models: A model or a list of them. On a GPU their calls run under autocast; on the CPU in float32.
        optimizers: An optimizer or a list of them. Without any, only the models are returned.
        enabled: False makes this and the other functions do nothing.
        opt_level: "O0" is float32. "O1", "O2" and "O3" are all autocast, "O3" without a loss scale.
        cast_model_type: The dtype of autocast, by default float16.
        patch_torch_functions: Ignored, like `keep_batchnorm_fp32`, `master_weights` and `verbosity`.
        loss_scale: A fixed factor, also as text, or "dynamic".
        cast_model_outputs: The dtype of the models' results. By default 16-bit ones become float32.
        num_losses: How many losses have a scale of their own.
        min_loss_scale: The least dynamic scale, as `max_loss_scale` is the greatest.
    """
    given = models if optimizers is None else (models, optimizers)
    if not enabled:
        _amp_state.enabled, _amp_state.autocast, _amp_state.loss_scalers = False, None, []
        return given
    if opt_level not in _DEFAULT_SCALES:
        raise ValueError(f"opt_level must be one of {', '.join(_DEFAULT_SCALES)}, got {opt_level!r}")
    scale = _parse_scale(_DEFAULT_SCALES[opt_level] if loss_scale is None else loss_scale)
    for model in as_list(models):
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"models must be a module or a list of modules, got {type(model).__name__}")

    devices = {param.device.type for model in as_list(models) for param in model.parameters()}
    device = min(devices - {"cpu"}, default="cpu")
    dtype = cast_model_type or (torch.float32 if opt_level == "O0" else torch.float16)
    if device in _TOO_SLOW_IN_HALF and dtype != torch.float32:
        dtype = torch.float32
        _warn_once("apex.amp: the model is not on a GPU, so it runs in float32")

    limits = min_loss_scale or 0.0, max_loss_scale or math.inf
    _amp_state.enabled = True
    _amp_state.autocast = None if dtype == torch.float32 else (device, dtype)
    _amp_state.loss_scalers = [LossScaler(device, scale, limits) for _ in range(num_losses)]
    for model in as_list(models):
        autocast_calls(model, cast_model_outputs)
        for module in model.modules():
            if hasattr(module, "fp16_enabled"):  # Forks go on to set it, and `auto_fp16` must then agree.
                module.fp16_dtype = dtype
    for optimizer in as_list(optimizers):
        guard_steps(optimizer)
    return given


def state_dict(destination: dict[str, Any] | None = None) -> dict[str, Any]:
    """The loss scales, as apex stores them. Empty before `initialize`."""
    state = OrderedDict() if destination is None else destination
    state.update((name, scaler.state_dict()) for name, scaler in _scalers_by_name().items())
    return state


def load_state_dict(state_dict: Mapping[str, Any]) -> None:
    """Take back what `state_dict` gave, or apex's. Call `initialize` first."""
    if _amp_state.enabled is False:
        return
    if foreign := [name for name in state_dict if not name.startswith("loss_scaler")]:
        raise ValueError(f"a state of apex.amp holds only loss scalers, but this one has {foreign}")
    scalers = _scalers_by_name()
    for name, state in state_dict.items():
        if name in scalers:
            scalers[name].load_state_dict(state)
        else:
            warnings.warn(f"{name} is not restored: amp.initialize has made {len(scalers)}", stacklevel=2)


def _scalers_by_name() -> dict[str, LossScaler]:
    return {f"loss_scaler{index}": scaler for index, scaler in enumerate(_amp_state.loss_scalers)}


def _parse_scale(loss_scale: float | str) -> float | str:
    if loss_scale == "dynamic":
        return loss_scale
    try:
        if 0 < float(loss_scale) < math.inf:
            return float(loss_scale)
    except ValueError:
        pass
    raise ValueError(f"loss_scale must be a positive number or 'dynamic', got {loss_scale!r}")


def _warn_once(message: str) -> None:
    if not _amp_state.has_warned:
        _amp_state.has_warned = True
        warnings.warn(message, stacklevel=3)
