"""What `initialize` chose, for the whole process. Training code reads the loss scale from here."""

from dataclasses import dataclass, field

import torch

from mmfoundation.compat.stand_ins.apex.amp.scaler import LossScaler

__all__ = ["_amp_state"]


@dataclass
class _AmpState:
    #: None until `initialize` has been called.
    enabled: bool | None = None
    loss_scalers: list[LossScaler] = field(default_factory=list)
    #: The type of device and the dtype of autocast; None while everything runs in float32.
    autocast: tuple[str, torch.dtype] | None = None
    #: How many `disable_casts` blocks are open.
    casts_disabled: int = 0
    has_warned: bool = False


_amp_state = _AmpState()
