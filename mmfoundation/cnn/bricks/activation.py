"""Activations."""

from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.registry import ACTIVATION_LAYERS

__all__ = ["Clamp", "HSigmoid", "HSwish", "Swish", "build_activation_layer"]

for _name in ("ELU", "GELU", "LeakyReLU", "PReLU", "RReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Tanh"):
    ACTIVATION_LAYERS.register_module(module=getattr(nn, _name))


def build_activation_layer(cfg: LayerConfig) -> nn.Module:
    """Build an activation, such as `dict(type="LeakyReLU", negative_slope=0.1)`."""
    return ACTIVATION_LAYERS.build(cfg)


@ACTIVATION_LAYERS.register_module(["Clamp", "Clip"])
class Clamp(nn.Module):
    """Limits values to [min, max]."""

    def __init__(self, min: float = -1.0, max: float = 1.0) -> None:
        super().__init__()
        self.min, self.max = min, max

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(self.min, self.max)


@ACTIVATION_LAYERS.register_module()
class HSigmoid(nn.Module):
    """`(x + bias) / divisor`, limited to [min_value, max_value]. The defaults give `nn.Hardsigmoid`."""

    def __init__(
        self, bias: float = 3.0, divisor: float = 6.0, min_value: float = 0.0, max_value: float = 1.0
    ) -> None:
        super().__init__()
        if divisor == 0:
            raise ValueError("divisor must not be zero")
        self.bias, self.divisor, self.min_value, self.max_value = bias, divisor, min_value, max_value

    def forward(self, x: Tensor) -> Tensor:
        return ((x + self.bias) / self.divisor).clamp(self.min_value, self.max_value)


@ACTIVATION_LAYERS.register_module()
class HSwish(nn.Hardswish):
    """`x * relu6(x + 3) / 6`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x, self.inplace)


@ACTIVATION_LAYERS.register_module()
class Swish(nn.Module):
    """`x * sigmoid(x)`. Unlike "SiLU", it never works in place."""

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x)
