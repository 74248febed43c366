"""Build the model of a toolbox's config, in either generation, without its published weights."""

import copy
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmfoundation.compat import repos
from mmfoundation.config import Config
from mmfoundation.registry import Registry

__all__ = ["build_model", "dicts_in", "drop_weights", "read_config", "registry_of", "uses_mmengine"]


def dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a config, the outer first. The caller may change each as it comes."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from dicts_in(item)


def drop_weights(model: dict[str, Any]) -> None:
    """Take out of a model's config all that would download weights."""
    for part in dicts_in(model):
        for key in {"pretrained", "teacher_ckpt", "teacher_pretrained"}.intersection(part):
            part[key] = False if isinstance(part[key], bool) else None
        if any("checkpoint" in init for init in dicts_in(part.get("init_cfg"))):
            part["init_cfg"] = None
        if "://" in str(part.get("checkpoint")):
            part["checkpoint"] = None


def read_config(file: str) -> Any:
    """Read a config as the scripts would: with mmengine if they have imported it, and with its plugin."""
    config = (sys.modules["mmengine"].Config if "mmengine" in sys.modules else Config).fromfile(file)
    if config.get("plugin") and config.get("plugin_dir"):  # as DETR3D and its descendants have it
        import_module(config.plugin_dir.strip("/").replace("/", "."))
    return config


def uses_mmengine(config: Any) -> bool:
    return bool(find_spec("mmengine") and (config.get("default_scope") or not isinstance(config, Config)))


def build_model(config: Any) -> Any:
    settings = copy.deepcopy(config.model)
    drop_weights(settings)
    if uses_mmengine(config):
        mmengine = import_module("mmengine")
        mmengine.init_default_scope(config.get("default_scope") or "mmengine")
        return mmengine.MODELS.build(mmengine.ConfigDict(settings.to_dict()))
    # Before mmdet 2.9 and its contemporaries, these two lay beside the model.
    beside = {key: config[key] for key in ("train_cfg", "test_cfg") if key in config}
    return registry_of(settings["type"], config).build(settings, default_args=beside or None)


def registry_of(name: str, config: Any) -> Any:
    """A registry that has `name`. The configs of mmcv 1's generation do not say whose they are."""
    if uses_mmengine(config):
        return _mmengine_registry_of(name, config.get("default_scope"))
    installed = [package for package in repos.packages() if _has_models(package)]
    for toolbox in None, *installed:
        if toolbox:
            import_module(f"{toolbox}.models")
        if found := [registry for registry in _registries() if name in registry.module_dict]:
            return found[0]
    if found := [registry for registry in _registries() if name in registry]:  # a lazy or scoped name
        return found[0]
    raise ValueError(
        f"no registry has {name} (toolboxes found: {', '.join(installed) or 'none'}); "
        "name its package in the config's custom_imports"
    )


def _has_models(package: str) -> bool:
    spec = find_spec(package)
    release = repos.release_at(Path(spec.origin).parent) if spec and spec.origin else None
    return bool(release and release.repo.generation == 1 and (release.folder / "models").is_dir())


def _registries() -> Iterator[Registry]:
    """Those of the loaded modules. Old repos keep each apart, with no parent."""
    import_module("mmfoundation.cnn")
    values = (
        value
        for module in list(sys.modules.values())
        for value in list(getattr(module, "__dict__", {}).values())
    )
    return iter({id(value): value for value in values if issubclass(type(value), Registry)}.values())


def _mmengine_registry_of(name: str, scope: str | None) -> Any:
    roots = import_module("mmengine.registry")
    for root in roots.DATASETS, roots.TRANSFORMS, roots.HOOKS, roots.MODELS:
        with root.switch_scope_and_registry(scope) as registry:
            if registry.get(name):
                return registry
    raise ValueError(f"no registry has {name}; name its package in the config's custom_imports")
