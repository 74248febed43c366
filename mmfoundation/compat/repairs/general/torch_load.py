"""A bare `torch.load` now refuses the numpy values and configs that old checkpoints hold."""

import re
from functools import partial

from mmfoundation.compat.repairs.general.changed_calls import redirect
from mmfoundation.compat.repairs.repair import Repair

__all__ = ["REPAIRS"]

REPAIRS = [
    Repair(
        "torch.load now refuses most old checkpoints",
        re.compile(r"\.load\b|\bimport\b.*\bload\b|^\s+load,?$", re.MULTILINE).search,
        partial(
            redirect, "torch.load", "mmfoundation.compat.runtime.checkpoints:load", unless="weights_only"
        ),
    )
]
