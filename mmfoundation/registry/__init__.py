"""Trees of registries, which turn `dict(type="Name", ...)` into objects."""

from mmfoundation.registry.registry import Registry, build_from_cfg

__all__ = ["Registry", "build_from_cfg"]
