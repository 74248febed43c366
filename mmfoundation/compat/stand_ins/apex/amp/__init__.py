"""`apex.amp` on torch's autocast and `GradScaler`.

The weights stay in float32 at every level, so they are the master weights too.
"""

from mmfoundation.compat.stand_ins.apex.amp._amp_state import _amp_state
from mmfoundation.compat.stand_ins.apex.amp.casts import (
    disable_casts,
    float_function,
    half_function,
    promote_function,
    register_float_function,
    register_half_function,
    register_promote_function,
)
from mmfoundation.compat.stand_ins.apex.amp.frontend import initialize, load_state_dict, state_dict
from mmfoundation.compat.stand_ins.apex.amp.steps import master_params, scale_loss

__all__ = [
    "_amp_state",
    "disable_casts",
    "float_function",
    "half_function",
    "initialize",
    "load_state_dict",
    "master_params",
    "promote_function",
    "register_float_function",
    "register_half_function",
    "register_promote_function",
    "scale_loss",
    "state_dict",
]
