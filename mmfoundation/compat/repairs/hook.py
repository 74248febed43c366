"""Turning the repairs on and off. Importing this loads none of them."""

import os

import _mmfoundation_startup as startup
from mmfoundation.compat.stand_ins import finder

__all__ = ["SWITCH", "install", "is_enabled"]

SWITCH = "MMFOUNDATION_REPAIRS"


def is_enabled() -> bool:
    value = os.environ.get(SWITCH, "").strip()
    if value not in ("", "0", "1"):
        raise ValueError(f"{SWITCH} must be 0 or 1, got {value!r}")
    return value != "0"


def install() -> None:
    """Offer the stand-ins, and repair what is imported from now on, even if our .pth file has not run."""
    is_enabled()  # A wrong value is best reported at once.
    startup.install()
    finder.install()
