"""Modules that carry the recipe for their own initial weights."""

import copy
import warnings
from abc import ABCMeta
from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from mmfoundation.cnn.utils._init_log import credit_changes, init_logger
from mmfoundation.cnn.utils.weight_init import InitConfig, PretrainedInit, initialize, list_configs

__all__ = ["BaseModule", "ModuleDict", "ModuleList", "Sequential"]


class BaseModule(nn.Module, metaclass=ABCMeta):
    """A module whose `init_weights` follows `init_cfg`: one config for `initialize`, or a list of them."""

    def __init__(self, init_cfg: InitConfig | None = None) -> None:
        super().__init__()
        self.init_cfg = copy.deepcopy(init_cfg)
        self._is_init = False  # Subclasses with an `init_weights` of their own set this.

    @property
    def is_init(self) -> bool:
        """Whether `init_weights` has run."""
        return self._is_init

    @is_init.setter
    def is_init(self, value: bool) -> None:
        self._is_init = value

    def init_weights(self) -> None:
        """Apply `init_cfg`, then call `init_weights` on each child that has it. A second call only warns.

        Children never overwrite a checkpoint. If `init_cfg` is one "Pretrained" dict they are skipped; in
        a list, they run just before its first "Pretrained" entry.
        """
        name = type(self).__name__
        if self._is_init:
            warnings.warn(f"init_weights of {name} has been called more than once", stacklevel=2)
            return
        configs = list_configs(self.init_cfg or [])
        if configs:
            init_logger().info("initialize %s with init_cfg %s", name, self.init_cfg)
        kinds = [getattr(cfg.get("type"), "__name__", cfg.get("type")) for cfg in configs]
        loads = [kind in ("Pretrained", PretrainedInit.__name__) for kind in kinds]
        first_load = [*loads, True].index(True)
        only_loads = isinstance(self.init_cfg, Mapping) and any(loads)

        with credit_changes(self, f"{name}.init_weights"):
            initialize(self, configs[:first_load])
            for child in () if only_loads else self.children():
                if init_child := getattr(child, "init_weights", None):
                    with credit_changes(child, f"{type(child).__name__}.init_weights"):
                        init_child()
            initialize(self, configs[first_load:])
        self._is_init = True

    def __repr__(self) -> str:
        return super().__repr__() + (f"\ninit_cfg={self.init_cfg}" if self.init_cfg else "")


class Sequential(BaseModule, nn.Sequential):
    """`nn.Sequential` with an `init_cfg`, which passes `init_weights` on to its members."""

    def __init__(self, *args: Any, init_cfg: InitConfig | None = None) -> None:
        super().__init__(init_cfg)
        nn.Sequential.__init__(self, *args)


class ModuleList(BaseModule, nn.ModuleList):
    """`nn.ModuleList` with an `init_cfg`, which passes `init_weights` on to its members."""

    def __init__(
        self, modules: Iterable[nn.Module] | None = None, init_cfg: InitConfig | None = None
    ) -> None:
        super().__init__(init_cfg)
        self.extend(modules or ())


class ModuleDict(BaseModule, nn.ModuleDict):
    """`nn.ModuleDict` with an `init_cfg`, which passes `init_weights` on to its members."""

    def __init__(
        self, modules: Mapping[str, nn.Module] | None = None, init_cfg: InitConfig | None = None
    ) -> None:
        super().__init__(init_cfg)
        self.update(modules or {})
