"""float16 where there is a GPU, and else float32. bfloat16 is left as it is asked for."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from mmfoundation import runner

__all__ = ["keeps_float16", "optimizer_hook", "wrap_fp16_model"]


def keeps_float16() -> bool:
    if not torch.cuda.is_available():
        warnings.warn("There is no GPU, so this runs in float32 and not in float16.", stacklevel=1)
    return torch.cuda.is_available()


def wrap_fp16_model(model: torch.nn.Module, *dtype: Any) -> None:
    if dtype or keeps_float16():
        runner.wrap_fp16_model(model, *dtype)


def optimizer_hook(hook: Any) -> Any:
    """An optimizer hook, or the config of one, without its float16."""
    if type(hook) is runner.Fp16OptimizerHook and hook.dtype == torch.float16 and not keeps_float16():
        return runner.OptimizerHook(hook.grad_clip)
    kind = hook.get("type") if isinstance(hook, Mapping) and "dtype" not in hook else None
    if kind in ("Fp16OptimizerHook", "GradientCumulativeFp16OptimizerHook") and not keeps_float16():
        kept = {key: hook[key] for key in ("grad_clip", "cumulative_iters", "priority") if key in hook}
        return dict(kept, type=kind.replace("Fp16", ""))
    return hook
