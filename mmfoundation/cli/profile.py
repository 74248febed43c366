"""`mmfoundation profile`."""

import functools
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from mmfoundation.cnn import MODELS, revert_sync_batchnorm
from mmfoundation.config import Config
from mmfoundation.profiling import profile_model
from mmfoundation.registry import Registry
from mmfoundation.utils import find_multiple

__all__ = ["run"]

# Configs of mmcv 1's generation do not say whose they are.
_TOOLBOXES = ("mmdet", "mmpose", "mmseg", "mmcls", "mmrotate")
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
        model = revert_sync_batchnorm(_build(config)).to(device)
        shape = shape or [3, *_test_size(config)]
        doing = f"running {config.model.type} on samples of --shape {' '.join(map(str, shape))}"
        batch = torch.randn(batch_size, *shape, device=device)
        # The toolboxes' `forward` wants each sample's records too.
        if _uses_mmengine(config):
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


def _build(config: Config) -> nn.Module:
    for settings in _dicts_in(config.model):
        if isinstance(settings.get("pretrained"), str):  # mmpose would download them
            settings["pretrained"] = None
    if _uses_mmengine(config):
        registries = import_module("mmengine.registry")
        registries.init_default_scope(config.default_scope)
        return registries.MODELS.build(import_module("mmengine").ConfigDict(config.model.to_dict()))
    return _registry_of(config.model.type).build(config.model)


def _uses_mmengine(config: Config) -> bool:
    return bool(config.get("default_scope") and find_spec("mmengine"))


def _mmengine_records(batch: torch.Tensor) -> list[Any]:
    sizes = dict.fromkeys(
        ["img_shape", "ori_shape", "pad_shape", "batch_input_shape"], tuple(batch.shape[-2:])
    )
    return [import_module("mmengine.structures").BaseDataElement(metainfo=sizes) for _ in batch]


def _registry_of(name: str) -> Registry:
    """The registry that has this model, importing toolboxes until one does."""
    installed = [toolbox for toolbox in _TOOLBOXES if find_spec(toolbox)]
    for toolbox in None, *installed:
        if toolbox:
            import_module(f"{toolbox}.models")
        for registry in _family(MODELS):
            if name in registry.module_dict or (registry is MODELS and name in registry):
                return registry
    raise ValueError(
        f"no registry has it (toolboxes found: {', '.join(installed) or 'none'}); "
        "name its package in the config's custom_imports"
    )


def _family(registry: Registry) -> Iterator[Registry]:
    yield registry
    for child in registry.children.values():
        yield from _family(child)


def _test_size(config: Config) -> tuple[int, int]:
    """The height and width of images at test time, where the config says so in one of the usual ways."""
    for settings in _dicts_in([config.get(key) for key in ("data_cfg", "codec", "test_pipeline")]):
        match settings:
            case {"image_size": [int(width), int(height)]} | {"input_size": [int(width), int(height)]}:
                return height, width
            case {"image_size": int(side)} | {"crop_size": int(side)}:
                return side, side
            case {"img_scale": [int(a), int(b)]} | {"scale": [int(a), int(b)]}:
                return find_multiple(min(a, b), _COARSEST_STRIDE), find_multiple(max(a, b), _COARSEST_STRIDE)
    return _DEFAULT_SIDE, _DEFAULT_SIDE


def _dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _dicts_in(item)
