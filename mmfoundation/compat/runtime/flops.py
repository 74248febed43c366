"""FLOPs as mmcv counted them: layer by layer, and nothing that happens between layers, such as attention."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from mmfoundation.cnn import get_model_complexity_info
from mmfoundation.compat import wrappers
from mmfoundation.compat.inner.flops import flops_to_string, params_to_string

__all__ = ["count_by_layers"]


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    places = math.prod((x if layer.transposed else y).shape[2:]) * len(x)
    return places * layer.weight.numel() + (0 if layer.bias is None else y.numel())


def _norm(layer: Any, x: Tensor, y: Tensor) -> int:
    return x.numel() * (1 if layer.weight is None else 2)


_NAMES: dict[str, Callable[[Any, Tensor, Tensor], int]] = {
    "Conv1d Conv2d Conv3d ConvTranspose2d": _convolution,
    "Linear": lambda layer, x, y: x.numel() * y.size(-1),
    "BatchNorm1d BatchNorm2d BatchNorm3d GroupNorm LayerNorm": _norm,
    "InstanceNorm1d InstanceNorm2d InstanceNorm3d": _norm,
    "ReLU ReLU6 PReLU ELU LeakyReLU Upsample": lambda layer, x, y: y.numel(),
    " ".join(
        f"{size}{kind}Pool{n}d" for size in ("", "Adaptive") for kind in ("Max", "Avg") for n in (1, 2, 3)
    ): lambda layer, x, y: x.numel(),
}
#: By a layer's exact class. Subclasses count as free.
_FORMULAS = {
    getattr(module, name): formula
    for names, formula in _NAMES.items()
    for name in names.split()
    for module in (nn, wrappers)
    if hasattr(module, name)
}


def count_by_layers(
    model: nn.Module,
    input_shape: Sequence[int],
    print_per_layer_stat: bool = True,
    as_strings: bool = True,
    *args: Any,
    **options: Any,
) -> tuple[str, str] | tuple[float, int]:
    """Like `get_model_complexity_info`, but it prints no table, since that would show the fuller count."""
    counts: list[int] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        counts.append(_FORMULAS[type(layer)](layer, inputs[0], output))

    with ExitStack() as hooks:
        for layer in model.modules():
            if type(layer) in _FORMULAS:
                hooks.enter_context(layer.register_forward_hook(note))
        params = int(get_model_complexity_info(model, input_shape, False, False, *args, **options)[1])
    flops = float(sum(counts))
    return (flops_to_string(flops), params_to_string(params)) if as_strings else (flops, params)
