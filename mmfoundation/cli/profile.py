"""`mmfoundation profile`."""

import functools
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch

from mmfoundation.cnn import revert_sync_batchnorm
from mmfoundation.compat.models import build_model, dicts_in, uses_mmengine
from mmfoundation.config import Config
from mmfoundation.profiling import profile_model
from mmfoundation.utils import find_multiple

__all__ = ["run"]

_DEFAULT_SIDE = 224
_COARSEST_STRIDE = 32


def run(
    file: str,
    cfg_options: dict[str, Any] | None,
    shape: list[int] | None,
    batch_size: int,
    device: str,
    dtype: str,
    steps: int,
    layers: int,
) -> int:
    if min(batch_size, steps, layers, *shape or ()) < 1:
        raise ValueError("--shape, --batch-size, --steps and --layers must be positive")
    doing = f"reading {file}"
    try:
        config = Config.fromfile(file)
        config.merge_from_dict(cfg_options or {})
        if not isinstance(config.get("model"), Mapping) or "type" not in config.model:
            raise ValueError("it needs `model = dict(type=...)`")
        doing = f"building {config.model.type} on {device}"
        model = revert_sync_batchnorm(build_model(config)).to(device)
        shape = shape or [3, *_test_size(config)]
        doing = f"running {config.model.type} on samples of --shape {' '.join(map(str, shape))}"
        batch = torch.randn(batch_size, *shape, device=device)
        # The toolboxes' `forward` wants each sample's records too.
        if uses_mmengine(config):
            records = _mmengine_records(batch)
            model.forward_dummy = functools.partial(model, data_samples=records, mode="tensor")  # type: ignore[assignment]
        method = "forward_dummy" if hasattr(model, "forward_dummy") else "forward"
        with torch.autocast(batch.device.type, getattr(torch, dtype), enabled=dtype != "float32"):
            profile = profile_model(model, batch, steps, method)
    except Exception as error:  # Configs and models can raise anything.
        notes = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))
        raise ValueError(f"{doing}: {type(error).__name__}: {error}{notes}") from error
    print(f"{type(model).__name__}.{method} of {list(batch.shape)}, {dtype} on {device}\n")
    print(profile.report(layers))
    return 0


def _mmengine_records(batch: torch.Tensor) -> list[Any]:
    sizes = dict.fromkeys(
        ["img_shape", "ori_shape", "pad_shape", "batch_input_shape"], tuple(batch.shape[-2:])
    )
    return [import_module("mmengine.structures").BaseDataElement(metainfo=sizes) for _ in batch]


def _test_size(config: Config) -> tuple[int, int]:
    """The height and width of images at test time, where the config says so in one of the usual ways."""
    for settings in dicts_in([config.get(key) for key in ("data_cfg", "codec", "test_pipeline")]):
        match settings:
            case {"image_size": [int(width), int(height)]} | {"input_size": [int(width), int(height)]}:
                return height, width
            case {"image_size": int(side)} | {"crop_size": int(side)}:
                return side, side
            case {"img_scale": [int(a), int(b)]} | {"scale": [int(a), int(b)]}:
                return find_multiple(min(a, b), _COARSEST_STRIDE), find_multiple(max(a, b), _COARSEST_STRIDE)
    return _DEFAULT_SIDE, _DEFAULT_SIDE
