"""Image and video generation and restoration."""

from importlib import import_module
from typing import Any

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "from_diffusers"]

#: By name, its module when mmagic was written and its module now.
_MOVED = {
    "PaintByExampleImageEncoder": ("pipelines.paint_by_example", "pipelines.deprecated.paint_by_example"),
    "UNet2DConditionOutput": ("models.unet_2d_condition", "models.unets.unet_2d_condition"),
}


def from_diffusers(name: str) -> Any:
    old, new = _MOVED[name]
    try:
        return getattr(import_module(f"diffusers.{old}"), name)
    except ModuleNotFoundError:
        return getattr(import_module(f"diffusers.{new}"), name)


_DIFFUSERS_REPAIRS = tuple(
    Own(
        "models/editors/*_utils.py",
        rewrite(
            "diffusers has moved some of its modules",
            f"from diffusers.{old} import {name}",
            f"{name} = {{{{{__name__}:from_diffusers}}}}({name!r})",
        ),
        versions=">=1.1",
    )
    for name, (old, _) in _MOVED.items()
)

_NOTHING_TO_DRAW = Own(
    "engine/hooks/visualization_hook.py",
    rewrite(
        "it stops StyleGAN3's test at the equivariance metric, whose samples hold no picture",
        "assert len(target_keys), $message",
        "if not target_keys: continue",
    ),
)

RECORDS = [
    Repo(
        "mmagic",
        "<2",
        2,
        needs=("albumentations==1.3.1",),
        # Only controlnet_aux imports it. That does without, but fails beside one that lacks `solutions`.
        unneeded=("mediapipe",),
        repairs=(*_DIFFUSERS_REPAIRS, _NOTHING_TO_DRAW),
    )
]
