"""Train a pretrained backbone's early layers more gently than its late ones."""

from typing import Any

from torch import nn

from mmfoundation.runner.optimizer.builder import OPTIMIZER_BUILDERS
from mmfoundation.runner.optimizer.default_constructor import DefaultOptimizerConstructor

__all__ = ["LayerwiseDecayOptimizerConstructor"]


@OPTIMIZER_BUILDERS.register_module()
class LayerwiseDecayOptimizerConstructor(DefaultOptimizerConstructor):
    """Applies the default rules, and then `paramwise_cfg["layer_decay_rate"]`.

    In each module that has `layers_by_depth()`, the last layer's learning rate is multiplied by that
    rate, the one before by its square, and so on.
    """

    def add_params(
        self,
        params: list[dict[str, Any]],
        module: nn.Module,
        prefix: str = "",
        is_dcn_module: bool | None = None,
    ) -> None:
        first = len(params)
        super().add_params(params, module, prefix, is_dcn_module)
        rate = self.paramwise_cfg["layer_decay_rate"]
        layers: list[nn.Module] = getattr(module, "layers_by_depth", list)()[::-1]
        factors = {
            param: rate**steps for steps, layer in enumerate(layers, 1) for param in layer.parameters()
        }
        for group in params[first:]:
            if "lr" in group:  # frozen parameters have none
                group["lr"] *= factors.get(group["params"][0], 1)

    def __call__(self, model: Any) -> Any:
        if not any(hasattr(module, "layers_by_depth") for module in model.modules()):
            raise ValueError("layer-wise decay needs a module with layers_by_depth(), such as HFBackbone")
        return super().__call__(model)

    def _validate_cfg(self) -> None:
        super()._validate_cfg()
        rate = self.paramwise_cfg.get("layer_decay_rate")
        if not isinstance(rate, int | float) or not 0 < rate <= 1:
            raise ValueError(f"paramwise_cfg needs a layer_decay_rate above 0 and at most 1, got {rate!r}")
        if self.base_lr is None:
            raise ValueError("layer_decay_rate multiplies lr, which the optimizer's config lacks")
