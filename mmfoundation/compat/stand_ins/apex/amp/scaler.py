"""apex's loss scaler, on `GradScaler`."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.amp import GradScaler

__all__ = ["LossScaler"]


class LossScaler:
    """A factor on one loss. A dynamic one halves after an overflow, and doubles after 2000 clean steps.

    Args:
        device_type: Where the gradients are.
        loss_scale: A fixed factor, or "dynamic".
        limits: The least and the greatest dynamic factor.
    """

    def __init__(self, device_type: str, loss_scale: float | str, limits: tuple[float, float]) -> None:
        self.dynamic = loss_scale == "dynamic"
        self._limits = limits if self.dynamic else (float(loss_scale),) * 2
        self._scaler = GradScaler(device_type, init_scale=self._limited(2.0**16))
        self._probes: list[_Probe] = []

    def loss_scale(self) -> float:
        return self._scaler.get_scale()

    @property
    def _loss_scale(self) -> float:
        """The name under which training scripts read and set it."""
        return self.loss_scale()

    @_loss_scale.setter
    def _loss_scale(self, scale: float) -> None:
        if not self.dynamic:
            self._limits = scale, scale
        self._restore(scale=float(scale))

    def scale(self, loss: Tensor) -> Tensor:
        return self._scaler.scale(loss)

    def unscale(self, params: list[Tensor]) -> bool:
        """Divide the gradients of `params` by the scale, and say whether all are finite."""
        # GradScaler unscales an optimizer once a step, so each backward pass gets one of its own. It knows
        # them by their ids, so they must live until the update.
        self._probes.append(_Probe(params))
        return bool(self._scaler.step(self._probes[-1]))  # type: ignore[arg-type]

    def update(self) -> None:
        """Adapt the scale to the backward passes since the last update, if there were any."""
        if self._probes:
            self._scaler.update()
            self._probes.clear()
            if (limited := self._limited(scale := self.loss_scale())) != scale:
                self._restore(scale=limited)

    def state_dict(self) -> dict[str, Any]:
        return {"loss_scale": self.loss_scale(), "unskipped": self._scaler.state_dict()["_growth_tracker"]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A fixed scale stays what this run was given."""
        scale = self._limited(float(state["loss_scale"]))
        # apex's count of clean steps has no end under a fixed scale, and GradScaler grows only on a match.
        clean_steps = int(state["unskipped"]) % self._scaler.get_growth_interval()
        self._restore(scale=scale, _growth_tracker=clean_steps)

    def _restore(self, **entries: float) -> None:
        self._scaler.load_state_dict(self._scaler.state_dict() | entries)

    def _limited(self, scale: float) -> float:
        return float(min(max(scale, self._limits[0]), self._limits[1]))


class _Probe:
    """Looks like an optimizer to `GradScaler.step`, which calls `step` only if the gradients are finite."""

    def __init__(self, params: list[Tensor]) -> None:
        self.param_groups = [{"params": params}]

    def step(self) -> bool:
        return True
