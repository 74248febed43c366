"""One switch for the speed-ups that change results within rounding, or that act on the whole process.

Set `MMFOUNDATION_FAST=1`, or call `enable`. Models, their weights and their checkpoints stay as they are.
"""

import os
import sys
from importlib.util import find_spec

from mmfoundation.fast._allocator import keep_freed_memory

__all__ = ["SWITCH", "enable", "is_enabled"]

SWITCH = "MMFOUNDATION_FAST"
_ANNOUNCED = f"{SWITCH}_ANNOUNCED"  # Inherited, so that a job's other processes do not repeat the line.

_is_enabled = False


def is_enabled() -> bool:
    return _is_enabled


def enable() -> None:
    """Turn the speed-ups on for this process and those that it starts, and say so on stderr.

    Call it before importing a toolbox, whose code takes its shortcuts as it is imported. The other speed-ups
    also reach models that exist already.
    """
    global _is_enabled
    if _is_enabled:
        return
    _is_enabled, os.environ[SWITCH] = True, "1"
    from mmfoundation.fast import _calls

    _calls.install()
    applied = ["channels-last, folded frozen norms and Winograd's convolution on the CPU"]
    if keep_freed_memory():
        applied.append("an allocator that keeps freed memory")
    applied.append("shortcuts in the assigners, targets and pipelines of toolboxes imported from here on")
    has_evaluator = find_spec("faster_coco_eval") is not None
    applied.append("faster-coco-eval" if has_evaluator else "not faster-coco-eval, which is not installed")
    if not os.environ.get(_ANNOUNCED) and os.environ.get("RANK", "0") == "0":
        print(f"{SWITCH}: {'; '.join(applied)}", file=sys.stderr)
    os.environ[_ANNOUNCED] = "1"


def _follow_environment() -> None:
    value = os.environ.get(SWITCH, "").strip()
    if value not in ("", "0", "1"):
        raise ValueError(f"{SWITCH} must be 0 or 1, got {value!r}")
    if value == "1":
        enable()


_follow_environment()
