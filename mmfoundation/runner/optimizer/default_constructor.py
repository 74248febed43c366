"""Give each parameter a learning rate and a weight decay of its own, by rule."""

import warnings
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from mmfoundation.parallel import is_module_wrapper
from mmfoundation.runner.optimizer.builder import OPTIMIZER_BUILDERS, OPTIMIZERS

__all__ = ["DefaultOptimizerConstructor"]

_NORMS = (_NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
_LR_RULES = {"bias_lr_mult", "dcn_offset_lr_mult"}
_DECAY_RULES = {"bias_decay_mult", "dwconv_decay_mult", "norm_decay_mult"}
_RULES = {"bypass_duplicate", "custom_keys", *_LR_RULES, *_DECAY_RULES}


@OPTIMIZER_BUILDERS.register_module()
class DefaultOptimizerConstructor:
    """Called with a model, returns its optimizer. Subclasses bring other rules by overriding `add_params`.

    Args:
        optimizer_cfg: The optimizer's `type` and arguments.
        paramwise_cfg: Factors on its `lr` and `weight_decay`. With any, each parameter gets its own group.

            - `custom_keys`: maps a part of a parameter's name to `lr_mult` and `decay_mult`. The longest
              part that matches wins, then the first in the alphabet, and no other rule applies.
            - `norm_decay_mult`, `dwconv_decay_mult`: for normalisation layers and depthwise convolutions.
            - `dcn_offset_lr_mult`: for the `conv_offset` of deformable convolutions.
            - `bias_lr_mult`, `bias_decay_mult`: for the biases that the rules above leave.
            - `bypass_duplicate`: list a shared parameter once, with the settings of its first name.
    """

    def __init__(self, optimizer_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None) -> None:
        if not isinstance(optimizer_cfg, dict):
            raise TypeError(f"optimizer_cfg must be a dict, got {type(optimizer_cfg).__name__}")
        self.optimizer_cfg = optimizer_cfg
        self.paramwise_cfg = {} if paramwise_cfg is None else paramwise_cfg
        self.base_lr = optimizer_cfg.get("lr")
        self.base_wd = optimizer_cfg.get("weight_decay")
        self._validate_cfg()

    def __call__(self, model: Any) -> Any:
        if is_module_wrapper(model):
            model = model.module
        settings = dict(self.optimizer_cfg)
        if isinstance(betas := settings.get("betas"), list | tuple):  # Adam refuses the 0 in GANs' (0, 0.99).
            settings["betas"] = tuple(float(beta) if isinstance(beta, int) else beta for beta in betas)
        if not self.paramwise_cfg:
            return OPTIMIZERS.build({**settings, "params": model.parameters()})
        groups: list[dict[str, Any]] = []
        self.add_params(groups, model)
        return OPTIMIZERS.build({**settings, "params": groups})

    def add_params(
        self,
        params: list[dict[str, Any]],
        module: nn.Module,
        prefix: str = "",
        is_dcn_module: bool | None = None,
    ) -> None:
        """Append a group to `params` for each parameter in and below `module`, whose name is `prefix`.

        `is_dcn_module` says that the parent of `module` is a deformable convolution.
        """
        for name, param in module.named_parameters(recurse=False):
            if self.paramwise_cfg.get("bypass_duplicate") and self._is_in({"params": [param]}, params):
                warnings.warn(f"{prefix}.{name} is shared, and keeps its first settings", stacklevel=2)
                continue
            group: dict[str, Any] = {"params": [param]}
            if param.requires_grad:
                lr_mult, decay_mult = self._factors(module, prefix, name, bool(is_dcn_module))
                if self.base_lr is not None:
                    group["lr"] = self.base_lr * lr_mult
                if self.base_wd is not None:
                    group["weight_decay"] = self.base_wd * decay_mult
            params.append(group)
        for name, child in nn.Module.named_children(module):  # Saved states go by this order, so no override.
            child_prefix = f"{prefix}.{name}" if prefix else name
            self.add_params(params, child, prefix=child_prefix, is_dcn_module=_is_deformable(module))

    def _factors(self, module: nn.Module, prefix: str, name: str, in_dcn: bool) -> tuple[float, float]:
        """The factors on the learning rate and the weight decay of the parameter `name` of `module`."""
        custom = self.paramwise_cfg.get("custom_keys", {})
        if matches := [key for key in custom if key in f"{prefix}.{name}"]:
            factors = custom[min(matches, key=lambda key: (-len(key), key))]
            return factors.get("lr_mult", 1.0), factors.get("decay_mult", 1.0)

        lr_rule = decay_rule = ""
        if isinstance(module, _NORMS):
            decay_rule = "norm_decay_mult"
        elif name == "bias" and not in_dcn:
            lr_rule, decay_rule = "bias_lr_mult", "bias_decay_mult"
        if isinstance(module, nn.Conv2d):
            if in_dcn and "conv_offset" in prefix:
                lr_rule = "dcn_offset_lr_mult"
            if module.groups == module.in_channels:
                decay_rule = "dwconv_decay_mult"
        return self.paramwise_cfg.get(lr_rule, 1.0), self.paramwise_cfg.get(decay_rule, 1.0)

    def _is_in(self, param_group: dict[str, Any], param_group_list: list[dict[str, Any]]) -> bool:
        wanted = set(param_group["params"])
        return any(not wanted.isdisjoint(group["params"]) for group in param_group_list)

    def _validate_cfg(self) -> None:
        if not isinstance(self.paramwise_cfg, dict):
            raise TypeError(f"paramwise_cfg must be a dict or None, got {type(self.paramwise_cfg).__name__}")
        custom = self.paramwise_cfg.get("custom_keys", {})
        if not isinstance(custom, dict) or not all(isinstance(rule, dict) for rule in custom.values()):
            raise TypeError(f"custom_keys must map parts of names to dicts of factors, got {custom!r}")

        custom_rules = {key for rule in custom.values() for key in rule}
        used = {*self.paramwise_cfg, *custom_rules}
        needs = {"lr": {"lr_mult", *_LR_RULES}, "weight_decay": {"decay_mult", *_DECAY_RULES}}
        for base, rules in needs.items():
            if self.optimizer_cfg.get(base) is None and used & rules:
                raise ValueError(f"{min(used & rules)} multiplies {base}, which the optimizer's config lacks")

        unknown = (set(self.paramwise_cfg) - _RULES) | (custom_rules - {"lr_mult", "decay_mult"})
        if unknown and type(self) is DefaultOptimizerConstructor:  # Subclasses have keys of their own.
            warnings.warn(f"paramwise_cfg has no rule {', '.join(sorted(unknown))}; ignored", stacklevel=3)


def _is_deformable(module: nn.Module) -> bool:
    from mmfoundation import ops  # Loads the native library, which most optimizers have no need of.

    return isinstance(module, ops.DeformConv2d | ops.ModulatedDeformConv2d)
