"""Fold batch norms into the convolutions before them."""

import copy
from collections import Counter
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.func import functional_call
from torch.nn.utils import fuse_conv_bn_weights

from mmfoundation.checkpoint import _random_state

__all__ = [
    "conv_norm_pairs",
    "folded_weights",
    "fuse_conv_bn",
    "is_plain_conv",
    "is_plain_norm",
    "run_folded",
]

# Layers are told by their forward, because a subclass with its own may do anything with the weights.
_CONVOLUTIONS = {kind.forward for kind in (nn.Conv1d, nn.Conv2d, nn.Conv3d)}
_BATCH_NORMS = {kind.forward for kind in (nn.BatchNorm2d, nn.SyncBatchNorm)}


def fuse_conv_bn(module: nn.Module) -> nn.Module:
    """Fold batch norms into convolutions for inference, in place, and return `module`.

    A pair is fused if both are children of one module only, and a trace of its `forward(x)` shows the
    convolution feeding the norm and nothing else. The norm becomes an `nn.Identity`. A convolution with
    a forward of its own is tried first: one that pads is fused, and one that standardises its weights is not.

    The direct children of a module that cannot be traced are left alone. Code that uses a fused layer in
    another way, such as `ConvModule` called with `norm=False`, gets the fused result.
    """
    parents = list(module.modules())
    holders = Counter(child for parent in parents for child in parent.children())
    for parent in parents:
        for conv_name, norm_name in conv_norm_pairs(parent):
            conv, norm = getattr(parent, conv_name), getattr(parent, norm_name)
            if holders[conv] == holders[norm] == 1 and (is_plain_conv(conv) or _is_linear_in_weights(conv)):
                statistics = norm.running_mean, norm.running_var, norm.eps
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(parent, norm_name, nn.Identity())
    return module


def run_folded(conv: Any, norm: Any, x: Tensor) -> Tensor:
    """`norm(conv(x))` for a norm in eval mode, as one convolution. Gradients still reach both layers."""
    weight, bias = folded_weights(conv, norm)
    return functional_call(conv, {"weight": weight, "bias": bias}, x)


def folded_weights(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The weight and the bias of that one convolution."""
    gain = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    weight = conv.weight * gain.view(-1, *[1] * (conv.weight.dim() - 1))
    bias = shift * gain + (0 if norm.bias is None else norm.bias)
    return weight.to(conv.weight), bias.to(conv.weight)


def conv_norm_pairs(parent: nn.Module, training: bool = False) -> list[tuple[str, str]]:
    """The names of each convolution and the norm that alone reads it, among the children of `parent`."""
    children = list(parent.named_children())
    convs = {name for name, child in children if _is_conv(child)}
    norms = {name for name, child in children if is_plain_norm(child)}
    nodes = _trace(parent, training) if convs and norms else []
    child_of = {node: str(node.target).split(".")[1] for node in nodes if "." in str(node.target)}
    uses = Counter(child_of.values())
    calls = {node: name for node, name in child_of.items() if node.op == "call_module" and uses[name] == 1}
    return [
        (name, calls[user])
        for node, name in calls.items()
        if name in convs and len(node.users) == 1
        for user in node.users
        if calls.get(user) in norms
    ]


def is_plain_conv(layer: nn.Module) -> bool:
    return type(layer).forward in _CONVOLUTIONS and _is_conv(layer)


def _is_conv(layer: nn.Module) -> bool:
    # Spectral norm and other parametrisations make `weight` a computed tensor.
    return isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) and isinstance(layer.weight, nn.Parameter)


@torch.no_grad()
def _is_linear_in_weights(conv: Any) -> bool:
    """Whether scaling each filter and adding a bias does the same to the output, on a random input."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")

    try:
        trial = copy.deepcopy(conv).to("cpu", torch.float64).eval()
        sides = [gap * kernel + 4 for kernel, gap in zip(trial.kernel_size, trial.dilation, strict=True)]
        x = noise(1, trial.in_channels, *sides)
        gain, shift = noise(2, trial.out_channels, *[1] * len(sides))
        trial.weight.copy_(noise(*trial.weight.shape))
        trial.bias = None
        expected = trial.forward(x) * gain + shift
        trial.weight *= gain.unsqueeze(1)
        trial.bias = nn.Parameter(shift.flatten())
        return torch.allclose(trial.forward(x), expected)
    except Exception:  # Its forward may want anything, and an unfused model is still right.
        return False


def is_plain_norm(layer: nn.Module) -> bool:
    return type(layer).forward in _BATCH_NORMS and layer.running_mean is not None


def _trace(parent: nn.Module, training: bool) -> list[fx.Node]:
    """The calls that `parent` makes to modules and its reads of tensors, or none if it cannot be traced."""
    try:
        # Tracing runs the forward, which may store things, so it gets a copy that shares only the children.
        stand_in = copy.deepcopy(parent, {id(child): child for child in parent.children()})
        stand_in.training = training
        with _random_state.preserved():  # A forward may draw numbers, as stochastic depth does.
            graph = _ShallowTracer().trace(_OneInput(stand_in))
    except Exception:  # Any code may fail on a symbolic input, and an unfused model is still right.
        return []
    return [node for node in graph.nodes if node.op in ("call_module", "get_attr")]


class _ShallowTracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


class _OneInput(nn.Module):
    """Leaves a forward's other arguments at their defaults, where fx would make them symbolic."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Any:
        return self.inner.forward(x)
