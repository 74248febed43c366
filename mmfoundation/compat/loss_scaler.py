"""The loss scaler that mmcv used before torch had `GradScaler`."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

__all__ = ["LossScaler"]


class LossScaler:
    """A factor on the loss. A dynamic one shrinks on overflow and grows after `scale_window` clean steps."""

    def __init__(
        self,
        init_scale: float = 2**32,
        mode: str = "dynamic",
        scale_factor: float = 2.0,
        scale_window: int = 1000,
    ) -> None:
        if mode not in ("dynamic", "static"):
            raise ValueError(f"mode must be 'dynamic' or 'static', got {mode!r}")
        self.mode, self.scale_factor, self.scale_window = mode, scale_factor, scale_window
        self.cur_scale, self.cur_iter, self.last_overflow_iter = init_scale, 0, -1

    @property
    def loss_scale(self) -> float:
        return self.cur_scale

    def has_overflow(self, params: Iterable[Tensor]) -> bool:
        gradients = (param.grad for param in params if param.grad is not None)
        return self.mode == "dynamic" and not all(gradient.isfinite().all() for gradient in gradients)

    def update_scale(self, overflow: bool) -> None:
        if self.mode == "static":
            return
        clean_steps = self.cur_iter - self.last_overflow_iter
        if overflow:
            self.cur_scale = max(1, self.cur_scale / self.scale_factor)
            self.last_overflow_iter = self.cur_iter
        elif clean_steps % self.scale_window == 0:
            self.cur_scale *= self.scale_factor
        self.cur_iter += 1

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in vars(self)})
