"""Importing by name, and only when needed."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from mmfoundation.utils.checks import is_seq_of

__all__ = ["import_modules_from_strings", "import_optional", "lazy_exports"]


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency. If it is missing, the error names the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # It is installed, and lacks something itself.
            raise
        message = f"{module} is not installed; get it with: pip install 'mmfoundation[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None


def import_modules_from_strings(
    imports: str | Sequence[str] | None, allow_failed_imports: bool = False
) -> Any:
    """Import one module or a list of them, as a config's `custom_imports` asks.

    Args:
        imports: A module's name, or several.
        allow_failed_imports: Warn and give None for a module that cannot be imported.

    Returns:
        The module or the list of modules; None if `imports` is empty.
    """
    if not imports:
        return None
    if isinstance(imports, str):
        try:
            return import_module(imports)
        except ImportError as error:
            if not allow_failed_imports:
                raise
            warnings.warn(f"skipping {imports}, which cannot be imported: {error}", stacklevel=2)
            return None
    if not is_seq_of(imports, str):
        raise TypeError(f"imports must be a module's name or a list of names, got {imports!r}")
    return [import_modules_from_strings(name, allow_failed_imports) for name in imports]


def lazy_exports(
    module: str, sources: Mapping[str, Iterable[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Make a module's `__getattr__` and `__dir__` (PEP 562), which import names on first use.

    Args:
        module: The `__name__` of the exporting module.
        sources: The names to take from each source module, which may be relative (".io").
    """
    source_of = {name: source for source, names in sources.items() for name in names}
    namespace = vars(sys.modules[module])

    def get(name: str) -> Any:
        if name not in source_of:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(source_of[name], namespace["__package__"]), name)
        return namespace[name]

    return get, lambda: sorted({*namespace, *source_of})
