"""Action recognition."""

from importlib import import_module
from importlib.util import find_spec

from mmfoundation.compat.placeholders import placeholder
from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._multimodal import without_multimodal
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "drn_if_there"]


def drn_if_there(package: str) -> type:
    """The class from a checkout, or else a placeholder under its name."""
    if find_spec(f"{package}.drn"):
        return import_module(f"{package}.drn.drn").DRN
    missing = placeholder(package, "DRN", "mmaction2's wheel leaves it out; install a checkout instead")
    return import_module("mmaction.registry").MODELS.register_module(module=missing)


_DRN = Own(
    "models/localizers/__init__.py",
    rewrite(
        "its wheel lacks the package of DRN, without which no model can be imported",
        "from .drn.drn import DRN",
        f"DRN = {{{{{__name__}:drn_if_there}}}}(__name__)",
    ),
    versions=">=1.2",
)

RECORDS = [
    Repo("mmaction2", "<1", 1),
    Repo(
        "mmaction2",
        ">=1.0.0a0,<2",
        2,
        needs=("importlib-metadata",),
        repairs=(*without_multimodal(">=1.2"), _DRN),
        fragments=("*/bsn_pgm_*",),
    ),
]
