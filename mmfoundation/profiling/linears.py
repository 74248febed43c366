"""Replace a module's linear layers with sharded or quantized ones, for inference."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.utils import import_optional

__all__ = ["QuantType", "ShardedLinear", "quantize_linear_layers", "shard_linear_layers"]

_INT8_OUTLIER = 6.0  # larger inputs stay in 16 bits, as transformers has it


class QuantType(Enum):
    """How weights are stored: as they are, or in bitsandbytes' LLM.int8() or 4-bit NormalFloat."""

    NONE = "none"
    INT8 = "int8"
    NF4 = "nf4"


class ShardedLinear(nn.Module):
    """A linear layer of which each device holds and computes some of the output features."""

    def __init__(self, weight: Tensor, bias: Tensor | None, devices: Sequence[torch.device]) -> None:
        super().__init__()
        self.devices = devices[: len(weight)]
        weights = weight.tensor_split(len(self.devices))
        biases = [None] * len(weights) if bias is None else bias.tensor_split(len(weights))
        self.shards = nn.ModuleList(
            _filled(nn.Linear, rows, part).to(device)
            for rows, part, device in zip(weights, biases, self.devices, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        # All are started before any is waited for, so that accelerators work at the same time.
        inputs = [x.to(device) for device in self.devices]
        outputs = [shard(each) for shard, each in zip(self.shards, inputs, strict=True)]
        return torch.cat([output.to(x.device) for output in outputs], -1)


def shard_linear_layers(module: nn.Module, devices: Sequence[str | torch.device]) -> None:
    """Split each linear layer below `module` over `devices`. Its output returns to its input's device.

    Like `quantize_linear_layers`, it works in place, for inference, on a module that calls its linear layers.
    """
    if isinstance(devices, str) or not devices:
        raise ValueError(f"devices must be a sequence such as ('cuda:0', 'cuda:1'), got {devices!r}")
    targets = [torch.device(device) for device in devices]
    _replace_linears(module, lambda weight, bias: ShardedLinear(weight, bias, targets))


def quantize_linear_layers(module: nn.Module, quant_type: QuantType | str) -> None:
    """Quantize each linear layer below `module`, on the device where it is. Shard first, if at all."""
    quant_type = QuantType(quant_type)
    if quant_type is QuantType.NONE:
        return
    layers = import_optional("bitsandbytes", "quant").nn

    def quantized(weight: Tensor, bias: Tensor | None) -> nn.Module:
        if quant_type is QuantType.INT8:
            layer = _filled(
                layers.Linear8bitLt, weight, bias, has_fp16_weights=False, threshold=_INT8_OUTLIER
            )
        else:
            layer = _filled(layers.LinearNF4, weight, bias, compute_dtype=weight.dtype)
        return layer.to(weight.device).eval()  # moving is what quantizes

    _replace_linears(module, quantized)


def _replace_linears(module: nn.Module, replace: Callable[[Tensor, Tensor | None], nn.Module]) -> None:
    child: Any
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, replace(child.weight, child.bias))
        elif type(child).__name__ == "Conv1D":  # GPT-2's linear layer, whose weight is transposed
            setattr(module, name, replace(child.weight.T, child.bias))
        else:
            _replace_linears(child, replace)


def _filled(cls: type[nn.Linear], weight: Tensor, bias: Tensor | None, **options: Any) -> nn.Linear:
    """A layer on the CPU, with copies of these values."""
    layer = cls(weight.shape[1], weight.shape[0], bias is not None, device="cpu", **options)
    layer.weight.data = weight.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
    if bias is not None:
        layer.bias.data = bias.detach().to("cpu", copy=True)
    return layer
