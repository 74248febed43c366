"""How mmcv's paths differ from ours. `mmcv.a.b` is `mmfoundation.a.b` without any entry here."""

__all__ = ["HIDDEN", "RENAMED", "SOURCES"]


def _parts_of(package: str, modules: str) -> dict[str, list[str]]:
    """Entries for small modules that we do without: each offers all the names of its package."""
    return {f"{package}.{module}": [package] for module in modules.split()}


def _wrappers(names: str, suffix: str = "") -> dict[str, str]:
    return {name + suffix: f"mmfoundation.compat.wrappers:{name}" for name in names.split()}


_OPS_LAYERS = "Conv2d ConvTranspose2d Linear MaxPool2d"
_ONNXRUNTIME = {"get_onnxruntime_op_path": "mmfoundation.compat.legacy:get_onnxruntime_op_path"}

#: Modules that also offer the public names of other modules. The first to have a name gives it.
SOURCES: dict[str, list[str]] = {
    "mmcv": ["mmcv.version", "mmcv.utils"],
    "mmcv.version": ["mmfoundation.compat.version"],
    "mmcv.utils": ["mmfoundation.registry", "mmfoundation.config"],
    **_parts_of("mmcv.utils", "config misc registry"),
    "mmcv.fileio.file_client": ["mmcv.fileio"],
    **_parts_of("mmcv.fileio.handlers", "base json_handler pickle_handler yaml_handler"),
    **_parts_of("mmcv.parallel", "registry utils"),
    "mmcv.cnn": ["mmfoundation.compat.wrappers"],
    "mmcv.cnn.bricks": ["mmfoundation.compat.wrappers"],
    "mmcv.cnn.bricks.wrappers": ["mmfoundation.compat.wrappers"],
    **_parts_of("mmcv.cnn.bricks", "hsigmoid hswish swish"),
    **_parts_of("mmcv.runner", "base_module checkpoint dist_utils"),
}

#: Single names that we spell differently or keep elsewhere, as "module:name".
RENAMED: dict[str, dict[str, str]] = {
    "mmcv": {"__version__": "mmfoundation.compat.version:__version__"},
    "mmcv.version": {"__version__": "mmfoundation.compat.version:__version__"},
    "mmcv.cnn.bricks.transformer": {
        "MultiScaleDeformableAttention": "mmfoundation.ops:MultiScaleDeformableAttention"
    },
    "mmcv.cnn.bricks.wrappers": _wrappers("NewEmptyTensorOp obsolete_torch_version"),
    "mmcv.ops": _wrappers(_OPS_LAYERS) | _ONNXRUNTIME,
    "mmcv.ops.deprecated_wrappers": _wrappers(_OPS_LAYERS, "_deprecated"),
    "mmcv.ops.info": _ONNXRUNTIME,
    "mmcv.runner": {
        "_load_checkpoint": "mmfoundation.checkpoint:read_checkpoint",
        "_load_checkpoint_with_prefix": "mmfoundation.compat.legacy:load_checkpoint_with_prefix",
    },
}

#: Our modules that must not be found under mmcv's name.
HIDDEN = frozenset({"mmcv.__main__", "mmcv.cli", "mmcv.compat"})
