"""Where `OPTIMIZERS` finds the optimizers of bitsandbytes, so that a missing library names its extra."""

from typing import Any

from mmfoundation.utils import import_optional

__all__ = ["NAMES"]

NAMES = ("Adam8bit", "AdamW8bit")


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_optional("bitsandbytes.optim", "quant"), name)
