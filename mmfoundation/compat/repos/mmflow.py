"""Optical flow."""

from typing import Any

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "forward_flow"]


def forward_flow(result: Any) -> Any:
    """The flow from the first image to the second, out of a model's result for one pair."""
    return result.get("flow", result.get("flow_fw")) if isinstance(result, dict) else result


_SAVING = tuple(
    Own(
        "apis/test.py",
        rewrite(
            "its test.py cannot save or draw flows, as it takes each result's dict for the flow itself",
            f"{save}(r, $file)",
            f"{save}({{{{{__name__}:forward_flow}}}}(r), $file)",
        ),
        versions=">=0.5",
    )
    for save in ("write_flow", "visualize_flow")
)

_ON_THE_CPU = Own(
    "apis/inference.py",
    rewrite(
        "it refuses Correlation on the CPU, where mmcv had none",
        "assert not isinstance(m, Correlation), $why",
        "pass",
    ),
    versions=">=0.5",
)

RECORDS = [
    Repo("mmflow", "<1", 1, needs=("scipy", "tensorboard"), repairs=(*_SAVING, _ON_THE_CPU)),
    Repo("mmflow", ">=1.0.0a0,<2", 2),
]
