"""Under the name `mmcv`, the ops that `mmfoundation.ops` refuses, and their modules, as placeholders.

Toolboxes import every op as they start, so a refusal there would stop models that never call it.
"""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from mmfoundation.compat.placeholders import any_name, placeholder
from mmfoundation.ops._not_provided import NOT_PROVIDED

_CAUSES = {
    f"mmcv.ops.{module}": f"mmfoundation has none of mmcv's {kind} ops (see docs/ops.md)"
    for kind, modules in NOT_PROVIDED.items()
    for module in modules
}
_NAMES = {
    path: {name: placeholder(path, name, _CAUSES[path]) for name in names.split()}
    for modules in NOT_PROVIDED.values()
    for module, names in modules.items()
    for path in [f"mmcv.ops.{module}"]
}

#: The names that `mmcv.ops` gains.
__all__ = [name for names in _NAMES.values() for name in names]
globals().update(item for names in _NAMES.values() for item in names.items())


def find_spec(fullname: str) -> ModuleSpec | None:
    """The spec of a module such as `mmcv.ops.knn`; None if it is not that of a missing op."""
    return ModuleSpec(fullname, _Loader()) if fullname in _NAMES else None


class _Loader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__
        vars(module).update(_NAMES[path], __all__=[*_NAMES[path]], __getattr__=any_name(path, _CAUSES[path]))
