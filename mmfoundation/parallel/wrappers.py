"""Recognise objects that wrap a model and keep it as their `module`."""

from torch.nn.parallel import DataParallel, DistributedDataParallel

from mmfoundation.registry import Registry

__all__ = ["MODULE_WRAPPERS", "is_module_wrapper"]

MODULE_WRAPPERS = Registry("module wrapper")
MODULE_WRAPPERS.register_module(module=DataParallel)
MODULE_WRAPPERS.register_module(module=DistributedDataParallel)


def is_module_wrapper(module: object) -> bool:
    """Whether `module` is an instance of a class in `MODULE_WRAPPERS` or in any registry below it."""
    registries = [MODULE_WRAPPERS]
    while registries:
        registry = registries.pop()
        if any(isinstance(cls, type) and isinstance(module, cls) for cls in registry.module_dict.values()):
            return True
        registries.extend(registry.children.values())
    return False
