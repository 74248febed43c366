"""Weight initialisers: as functions on one layer, and as classes that an `init_cfg` names.

A function fills the layer's `weight` and sets its `bias` to a constant, skipping whichever it lacks.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

from torch import Tensor, nn
from torch.nn.init import trunc_normal_

from mmfoundation.checkpoint import load_checkpoint, load_state_dict, read_state_dict
from mmfoundation.checkpoint.mapped import MappedReading
from mmfoundation.cnn.utils._init_log import credit_changes, init_logger
from mmfoundation.registry import Registry, build_from_cfg

__all__ = [
    "INITIALIZERS",
    "BaseInit",
    "Caffe2XavierInit",
    "ConstantInit",
    "InitConfig",
    "KaimingInit",
    "NormalInit",
    "PretrainedInit",
    "TruncNormalInit",
    "UniformInit",
    "XavierInit",
    "bias_init_with_prob",
    "caffe2_xavier_init",
    "constant_init",
    "initialize",
    "kaiming_init",
    "normal_init",
    "trunc_normal_",
    "trunc_normal_init",
    "uniform_init",
    "xavier_init",
]

INITIALIZERS = Registry("initializer")

InitConfig = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def _fill(module: nn.Module, fill_weight: Callable[[Tensor], object], bias: float) -> None:
    if (weight := getattr(module, "weight", None)) is not None:
        fill_weight(weight)
    # Some layers keep their constructor's flag under this name.
    if isinstance(biases := getattr(module, "bias", None), Tensor):
        nn.init.constant_(biases, bias)


def _pick(distribution: str, **fills: Callable[..., Tensor]) -> Callable[..., Tensor]:
    if distribution not in fills:
        raise ValueError(f"distribution must be {' or '.join(map(repr, fills))}, got {distribution!r}")
    return fills[distribution]


def constant_init(module: nn.Module, val: float, bias: float = 0) -> None:
    """Set every weight to `val`."""
    _fill(module, partial(nn.init.constant_, val=val), bias)


def normal_init(module: nn.Module, mean: float = 0, std: float = 1, bias: float = 0) -> None:
    """Draw the weights from a normal distribution."""
    _fill(module, partial(nn.init.normal_, mean=mean, std=std), bias)


def trunc_normal_init(
    module: nn.Module, mean: float = 0, std: float = 1, a: float = -2, b: float = 2, bias: float = 0
) -> None:
    """Draw the weights from a normal distribution cut to [a, b], which are values, not multiples of `std`."""
    _fill(module, partial(trunc_normal_, mean=mean, std=std, a=a, b=b), bias)


def uniform_init(module: nn.Module, a: float = 0, b: float = 1, bias: float = 0) -> None:
    """Draw the weights uniformly from [a, b)."""
    _fill(module, partial(nn.init.uniform_, a=a, b=b), bias)


def xavier_init(module: nn.Module, gain: float = 1, bias: float = 0, distribution: str = "normal") -> None:
    """Draw "normal" or "uniform" weights of variance `2 * gain**2 / (fan_in + fan_out)`."""
    fill = _pick(distribution, normal=nn.init.xavier_normal_, uniform=nn.init.xavier_uniform_)
    _fill(module, partial(fill, gain=gain), bias)


def kaiming_init(
    module: nn.Module,
    a: float = 0,
    mode: str = "fan_out",
    nonlinearity: str = "relu",
    bias: float = 0,
    distribution: str = "normal",
) -> None:
    """Draw "normal" or "uniform" weights as `torch.nn.init.kaiming_normal_` describes."""
    fill = _pick(distribution, normal=nn.init.kaiming_normal_, uniform=nn.init.kaiming_uniform_)
    _fill(module, partial(fill, a=a, mode=mode, nonlinearity=nonlinearity), bias)


def caffe2_xavier_init(module: nn.Module, bias: float = 0) -> None:
    """Draw uniform weights of variance `1 / fan_in`, as Caffe2's XavierFill does."""
    kaiming_init(module, 1, "fan_in", "leaky_relu", bias, "uniform")


def bias_init_with_prob(prior_prob: float) -> float:
    """Return the bias whose sigmoid is `prior_prob`."""
    if not 0 < prior_prob < 1:
        raise ValueError(f"a prior probability lies strictly between 0 and 1, got {prior_prob}")
    return -math.log((1 - prior_prob) / prior_prob)


class BaseInit(ABC):
    """Initialises the chosen layers inside a module. A subclass defines `init_layer`.

    Args:
        bias: The value for biases.
        bias_prob: A prior probability from which to derive `bias` instead.
        layer: One or more class names. A layer is chosen if its class or a direct base is among them.

    Attributes:
        wholemodule: Choose every layer. `initialize` sets it for an `override`.
    """

    def __init__(
        self, *, bias: float = 0, bias_prob: float | None = None, layer: str | Sequence[str] | None = None
    ) -> None:
        if not isinstance(bias, float | Real) or not isinstance(bias_prob, float | Real | None):
            raise TypeError(f"bias and bias_prob must be numbers, got {bias!r} and {bias_prob!r}")
        names = [layer] if isinstance(layer, str) else layer or []
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise TypeError(f"layer must be a class name or a list of them, got {layer!r}")
        self.bias = bias if bias_prob is None else bias_init_with_prob(bias_prob)
        self.layer = list(names)
        self.wholemodule = False

    @abstractmethod
    def init_layer(self, layer: nn.Module) -> None:
        """Initialise the parameters that `layer` holds itself."""

    def __call__(self, module: nn.Module) -> None:
        module.apply(self._visit)

    def _visit(self, layer: nn.Module) -> None:
        kinds = (type(layer), *type(layer).__bases__)
        if self.wholemodule or any(kind.__name__ in self.layer for kind in kinds):
            self.init_layer(layer)


@INITIALIZERS.register_module("Constant")
class ConstantInit(BaseInit):
    """`constant_init` on the chosen layers."""

    def __init__(self, val: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.val = val

    def init_layer(self, layer: nn.Module) -> None:
        constant_init(layer, self.val, self.bias)


@INITIALIZERS.register_module("Normal")
class NormalInit(BaseInit):
    """`normal_init` on the chosen layers."""

    def __init__(self, mean: float = 0, std: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean, self.std = mean, std

    def init_layer(self, layer: nn.Module) -> None:
        normal_init(layer, self.mean, self.std, self.bias)


@INITIALIZERS.register_module("TruncNormal")
class TruncNormalInit(BaseInit):
    """`trunc_normal_init` on the chosen layers."""

    def __init__(self, mean: float = 0, std: float = 1, a: float = -2, b: float = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean, self.std, self.a, self.b = mean, std, a, b

    def init_layer(self, layer: nn.Module) -> None:
        trunc_normal_init(layer, self.mean, self.std, self.a, self.b, self.bias)


@INITIALIZERS.register_module("Uniform")
class UniformInit(BaseInit):
    """`uniform_init` on the chosen layers."""

    def __init__(self, a: float = 0.0, b: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.a, self.b = a, b

    def init_layer(self, layer: nn.Module) -> None:
        uniform_init(layer, self.a, self.b, self.bias)


@INITIALIZERS.register_module("Xavier")
class XavierInit(BaseInit):
    """`xavier_init` on the chosen layers."""

    def __init__(self, gain: float = 1, distribution: str = "normal", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gain, self.distribution = gain, distribution

    def init_layer(self, layer: nn.Module) -> None:
        xavier_init(layer, self.gain, self.bias, self.distribution)


@INITIALIZERS.register_module("Kaiming")
class KaimingInit(BaseInit):
    """`kaiming_init` on the chosen layers."""

    def __init__(
        self,
        a: float = 0,
        mode: str = "fan_out",
        nonlinearity: str = "relu",
        distribution: str = "normal",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.a, self.mode, self.nonlinearity, self.distribution = a, mode, nonlinearity, distribution

    def init_layer(self, layer: nn.Module) -> None:
        kaiming_init(layer, self.a, self.mode, self.nonlinearity, self.bias, self.distribution)


@INITIALIZERS.register_module("Caffe2Xavier")
class Caffe2XavierInit(KaimingInit):
    """`caffe2_xavier_init` on the chosen layers."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1, "fan_in", "leaky_relu", "uniform", **kwargs)


@INITIALIZERS.register_module("Pretrained")
class PretrainedInit:
    """Loads a checkpoint, and logs the keys that do not match.

    Args:
        checkpoint: Anything that `load_checkpoint` takes.
        prefix: Take only the weights below this name, such as "backbone.".
        map_location: Where to put the tensors as they are read.
    """

    def __init__(self, checkpoint: str, prefix: str | None = None, map_location: str | None = None) -> None:
        self.checkpoint, self.prefix, self.map_location = checkpoint, prefix, map_location

    def __call__(self, module: nn.Module) -> None:
        location = self.map_location or "cpu"
        if self.prefix is None:
            load_checkpoint(module, self.checkpoint, location, logger=init_logger())
        else:
            with MappedReading():
                weights = read_state_dict(self.checkpoint, self.prefix, location)
                load_state_dict(module, weights, logger=init_logger())


def list_configs(configs: InitConfig, name: str = "init_cfg") -> list[dict[str, Any]]:
    """Copy one config, or several, into a list."""
    items = [configs] if isinstance(configs, Mapping) else configs
    if not isinstance(items, list | tuple) or not all(isinstance(item, Mapping) for item in items):
        raise TypeError(f"{name} must be a dict or a list of dicts, got {configs!r}")
    return [dict(item) for item in items]


def initialize(module: nn.Module, init_cfg: InitConfig) -> None:
    """Apply one initialiser config, or a list of them in order, to `module`.

    A config's `override` is a dict, or a list of them, applied next to every layer of the attribute that
    its `name` gives. With a name alone it takes the settings of the config around it.
    """
    for cfg in list_configs(init_cfg):
        overrides = cfg.pop("override", None)
        _apply(module, cfg, whole=False)
        for override in [] if overrides is None else list_configs(overrides, "override"):
            if "name" not in override or ("type" not in override and len(override) > 1):
                raise ValueError(f"an override needs a 'name', and a 'type' for any settings, got {override}")
            name = override.pop("name")
            if not hasattr(module, name):
                children = ", ".join(child for child, _ in module.named_children())
                raise RuntimeError(f"{type(module).__name__} has no {name!r} to override, only: {children}")
            _apply(getattr(module, name), override or cfg, whole=True)


def _apply(module: nn.Module, cfg: Mapping[str, Any], whole: bool) -> None:
    initializer = build_from_cfg(cfg, INITIALIZERS)
    initializer.wholemodule = whole
    with credit_changes(module, cfg):
        initializer(module)
