"""Layers: their seeded weights, the random numbers that they draw, their outputs and their gradients."""

from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import mmcv.cnn
import mmcv.cnn.bricks.transformer
import mmcv.ops
import torch

from parity_checks.outcomes import Call, Cause, record

__all__ = ["layers"]

ROUNDS = 20
SWISH = Cause("Swish is torch's fused `silu`", 1e-5)
STANDARDISED = Cause("ConvWS and ConvAWS standardise their weights in another order", 1e-5)
ATTENTION = Cause("attention is torch's fused kernel, or sums in another order", 1e-5)
DEFORMABLE = Cause("deformable convolutions sum in another order", 1e-5)
MAP, TOKENS = (2, 8, 9, 7), (5, 2, 8)
_Layer = tuple[dict[str, Any], tuple[int, ...] | None]


def _conv_module(draw: Random) -> _Layer:
    activations = "ReLU", "LeakyReLU", "PReLU", "GELU", "HSwish", "HSigmoid", "Swish", "Tanh"
    options = dict(
        in_channels=8,
        out_channels=4,
        kernel_size=draw.choice([1, 3]),
        stride=draw.choice([1, 2]),
        padding=draw.choice([0, 1]),
        conv_cfg=dict(type=draw.choice(["Conv2d", "ConvWS", "ConvAWS", "Conv2dAdaptivePadding"])),
        norm_cfg=draw.choice([None, dict(type="BN"), dict(type="IN"), dict(type="GN", num_groups=2)]),
        act_cfg=dict(type=draw.choice(activations)),
        padding_mode=draw.choice(["zeros", "reflect"]),
        order=draw.choice([("conv", "norm", "act"), ("norm", "act", "conv")]),
    )
    return options, MAP


def _convolution(draw: Random) -> dict[str, Any]:
    return dict(in_channels=8, out_channels=4, kernel_size=3, stride=draw.choice([1, 2]), padding=1)


# A layer without an input shape is only built: mmcv cannot run it on a CPU.
LAYERS: dict[str, Callable[[Random], _Layer]] = {
    "cnn.ConvModule": _conv_module,
    "cnn.DepthwiseSeparableConvModule": lambda d: (dict(_convolution(d), norm_cfg=dict(type="BN")), MAP),
    "cnn.ContextBlock": lambda d: (
        dict(in_channels=8, ratio=0.5, pooling_type=d.choice(["att", "avg"])),
        MAP,
    ),
    "cnn.NonLocal2d": lambda d: (
        dict(
            in_channels=8, mode=d.choice(["gaussian", "embedded_gaussian", "dot_product"]), zeros_init=False
        ),
        MAP,
    ),
    "cnn.GeneralizedAttention": lambda d: (
        dict(in_channels=8, num_heads=2, attention_type=d.choice(["1111", "0010", "1000", "0101"])),
        MAP,
    ),
    "cnn.Scale": lambda d: (dict(scale=d.random()), MAP),
    "cnn.bricks.DropPath": lambda d: (dict(drop_prob=d.random() / 2), MAP),
    "cnn.bricks.transformer.FFN": lambda d: (dict(embed_dims=8, ffn_drop=d.choice([0.0, 0.2])), TOKENS),
    "cnn.bricks.transformer.MultiheadAttention": lambda d: (
        dict(embed_dims=8, num_heads=2, batch_first=d.random() < 0.5, attn_drop=d.choice([0.0, 0.2])),
        TOKENS,
    ),
    "cnn.bricks.transformer.PatchEmbed": lambda d: (
        dict(in_channels=8, embed_dims=4, kernel_size=3, stride=2, padding=d.choice(["corner", "same", 1])),
        MAP,
    ),
    "ops.DeformConv2dPack": lambda d: (_convolution(d), MAP),
    "ops.ModulatedDeformConv2dPack": lambda d: (dict(_convolution(d), bias=d.random() < 0.5), MAP),
    "ops.SAConv2d": lambda d: (_convolution(d), MAP),
    "ops.CARAFEPack": lambda d: (dict(channels=8, scale_factor=d.choice([2, 3])), None),
    "ops.DeformRoIPoolPack": lambda d: (dict(output_size=d.choice([2, 3]), output_channels=4), None),
    "ops.MultiScaleDeformableAttention": lambda d: (dict(embed_dims=16, num_heads=d.choice([2, 4])), None),
}


def _built(name: str, options: dict[str, Any]) -> Any:
    kind: Any = mmcv
    for part in name.split("."):
        kind = getattr(kind, part)
    return kind(**options)


def _weights(name: str, options: dict[str, Any]) -> Any:
    return dict(_built(name, options).state_dict(), next_random_number=torch.rand(1))


def _step(name: str, options: dict[str, Any], shape: tuple[int, ...]) -> Any:
    layer, x = _built(name, options), torch.randn(shape, requires_grad=True)
    for _, parameter in sorted(layer.named_parameters()):  # Many start at zero, where they do nothing.
        parameter.data += torch.randn(parameter.shape) / 10
    output = layer(x.clone())
    output = output[0] if isinstance(output, tuple) else output
    output.backward(torch.randn(output.shape))
    return output, x.grad, {key: parameter.grad for key, parameter in layer.named_parameters()}


def _cause(name: str, options: dict[str, Any]) -> Cause | None:
    if "DeformConv" in name:
        return DEFORMABLE
    if "Attention" in name or "NonLocal" in name or options.get("pooling_type") == "att":
        return ATTENTION
    if "SAConv" in name or options.get("conv_cfg") in (dict(type="ConvWS"), dict(type="ConvAWS")):
        return STANDARDISED
    return SWISH if options.get("act_cfg") == dict(type="Swish") else None


def layers(folder: Path, library: str) -> Iterator[Call]:
    draw = Random(0)
    for name, make in LAYERS.items():
        for _ in range(10 * ROUNDS if name == "cnn.ConvModule" else ROUNDS):
            options, shape = make(draw)
            yield record(f"weights of {name}({options})", None, _weights, name, options)
            if shape:
                yield record(f"{name}({options})", _cause(name, options), _step, name, options, shape)
