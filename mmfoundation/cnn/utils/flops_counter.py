"""A model's multiply-adds and parameters, from torch's flop counter."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

__all__ = ["get_model_complexity_info"]


def get_model_complexity_info(
    model: nn.Module,
    input_shape: Sequence[int],
    print_per_layer_stat: bool = True,
    as_strings: bool = True,
    input_constructor: Callable[[Any], Mapping[str, Any]] | None = None,
    flush: bool = False,
    ost: TextIO | None = None,
) -> tuple[str, str] | tuple[float, int]:
    """Put `model` in eval mode and count one forward pass. A multiply-add is one FLOP.

    Convolutions, matrix products, recurrent layers and attention count. Biases, norms, activations and
    pooling do not.

    Args:
        model: Any module.
        input_shape: The shape of one sample, such as (3, 224, 224).
        print_per_layer_stat: Print a line for each module.
        as_strings: Return text such as ("4.09 GFLOPs", "25.56 M") in place of numbers.
        input_constructor: Turns `input_shape` into the model's keyword arguments. Its whole batch counts.
        flush: Flush after printing.
        ost: Where to print; by default, standard output.

    Returns:
        The FLOPs, and the number of parameters that require a gradient.
    """
    from torch.utils.flop_counter import FlopCounterMode  # Importing it loads Triton, or logs its absence.

    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, got {type(model).__name__}")
    if not isinstance(input_shape, tuple | list) or not input_shape:
        raise TypeError(f"input_shape must be a tuple such as (3, 224, 224), got {input_shape!r}")
    model.eval()
    if input_constructor is None:
        args, kwargs = [next(model.parameters(), torch.empty(0)).new_zeros(1, *input_shape)], {}
    else:
        args, kwargs = [], dict(input_constructor(input_shape))
    counter = FlopCounterMode(display=False, custom_mapping=_missing_formulas())
    with _frozen(model), _NoShortcuts(), _no_fused_rnns(), counter:
        model(*args, **kwargs)

    counts = {path: sum(by_op.values()) / 2 for path, by_op in counter.get_flop_counts().items()}
    flops, params = counter.get_total_flops() / 2, _trainable(model)
    if print_per_layer_stat:
        print(_table(model, counts, flops), file=ost, flush=flush)
    return (f"{round(flops / 1e9, 2)} GFLOPs", _abbreviate(params)) if as_strings else (flops, params)


class _NoShortcuts(TorchFunctionMode):
    """Sends our ops through torch's dispatcher, where the counter listens.

    Any function mode also keeps torch's attention layers off their fused path, which has no formula.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return getattr(func, "operator", func)(*args, **kwargs or {})


@contextmanager
def _no_fused_rnns() -> Iterator[None]:
    """Have recurrent layers run as matrix products, and not as one library call that has no formula."""
    libraries: list[Any] = [torch.backends.mkldnn, torch.backends.cudnn]
    enabled = [library.enabled for library in libraries]
    try:
        for library in libraries:
            library.enabled = False
        yield
    finally:
        for library, was_enabled in zip(libraries, enabled, strict=True):
            library.enabled = was_enabled


@contextmanager
def _frozen(model: nn.Module) -> Iterator[None]:
    """Record no graph."""
    # Under `no_grad`, torch's module tracker fails on a view of a parameter, such as DETR's queries.
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        model.requires_grad_(False)
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_()


def _missing_formulas() -> dict[Any, Callable[..., int]]:
    """Formulas on shapes for ops that torch counts as free. Like torch's, they count a multiply-add as 2."""

    def attention(query: torch.Size, key: torch.Size, value: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])

    def deform_conv(*shapes: Any, out_shape: torch.Size) -> int:
        weight = shapes[3]
        return 2 * math.prod(out_shape) * math.prod(weight[1:])

    def with_vector(factor: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * math.prod(factor)

    def bilinear(first: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * first[0] * math.prod(weight)

    aten = torch.ops.aten
    formulas: dict[Any, Callable[..., int]] = {
        aten._scaled_dot_product_flash_attention_for_cpu: attention,
        aten._trilinear: bilinear,
        aten.dot: with_vector,
        aten.mv: with_vector,
    }
    if hasattr(torch.ops.mmfoundation, "deform_conv"):  # Defined once the ops have been imported.
        formulas[torch.ops.mmfoundation.deform_conv] = deform_conv
    return formulas


def _table(model: nn.Module, counts: Mapping[str, float], total: float) -> str:
    def flops_of(module: nn.Module, path: str) -> float:
        if path in counts:
            return counts[path]
        # A container such as ModuleList is never called itself.
        return sum(flops_of(child, f"{path}.{name}") for name, child in module.named_children())

    root = type(model).__name__
    lines = [f"{'params':>10} {'GFLOPs':>10} {'share':>7}  module"]
    for path, module in model.named_modules(prefix=root):
        flops = flops_of(module, path)
        *above, name = path.split(".")
        label = f"{'  ' * len(above)}{name}: {type(module).__name__}" if above else root
        share = flops / total if total else 0
        lines.append(f"{_abbreviate(_trainable(module)):>10} {flops / 1e9:10.3f} {share:7.1%}  {label}")
    return "\n".join(lines)


def _trainable(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)


def _abbreviate(count: int) -> str:
    for unit, size in ("M", 10**6), ("k", 10**3):
        if count >= size:
            return f"{round(count / size, 2)} {unit}"
    return str(count)
