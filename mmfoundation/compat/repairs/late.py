"""Repair code that Python compiled before `mmcv` was imported: a script, or a module that came first.

Its functions get the repaired code in place. Nothing runs twice, so statements outside functions, default
arguments among them, stay as they were.
"""

import gc
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

__all__ = ["repair_module", "repair_script"]


def repair_module(module: ModuleType, code: CodeType) -> None:
    """Repair a module's functions now, or, if it is the one importing mmcv, once it has defined them."""
    package, _, child = module.__name__.rpartition(".")
    parent = sys.modules.get(package)
    if parent is None or not _is_running(module):
        _swap_functions(module, code)
        return
    plain: Any = type(parent)

    class Waiting(plain):
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name == child:  # an import ends by binding the module in its package
                parent.__class__ = plain
                _swap_functions(module, code)

    parent.__class__ = Waiting


def repair_script(script: ModuleType, code: CodeType) -> None:
    """Repair a script's functions when it asks `if __name__ == "__main__"`, having defined them."""
    _swap_functions(script, code)  # it may be past that line already

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other: object) -> bool:
            if sys._getframe(1).f_globals is vars(script):
                _swap_functions(script, code)
            return super().__eq__(other)

        def __reduce__(self) -> tuple[type, tuple[str]]:  # its classes keep this as their __module__
            return str, (str(self),)

    script.__name__ = Name(script.__name__)


def _is_running(module: ModuleType) -> bool:
    return any(entry.frame.f_globals is vars(module) for entry in inspect.stack(context=0))


def _swap_functions(module: ModuleType, code: CodeType) -> None:
    repaired = {_place(inner): inner for inner in _nested(code) if inner.co_name.isidentifier()}
    # The collector also knows methods, and functions that only a decorator holds.
    for function in gc.get_referrers(vars(module)):
        if isinstance(function, FunctionType):
            function.__code__ = repaired.get(_place(function.__code__), function.__code__)


def _place(code: CodeType) -> tuple[object, ...]:
    return code.co_filename, code.co_name, code.co_firstlineno, code.co_freevars


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
