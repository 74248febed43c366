"""Turning a config's values into text that loads back equal."""

import datetime
import functools
import json
import keyword
import math
import os
import sys
import unicodedata
import warnings
from typing import Any

from mmfoundation.config.variables import VARIABLE
from mmfoundation.fileio import dump

__all__ = ["to_python", "to_text"]

_BUILTINS = {"dict", "float", "frozenset", "globals", "range", "set", "slice"}
_STYLE = {"based_on_style": "pep8", "split_before_expression_after_opening_paren": True}


def to_text(values: dict[Any, Any], file_format: str) -> str:
    """Write `values` as "py", "yaml" or "json"."""
    if file_format == "py":
        return to_python(values)
    if file_format == "yaml":
        options: dict[str, Any] = dict(file_format="yaml", sort_keys=False, allow_unicode=True)
        text = dump(values, **options)
        if VARIABLE.search(text):  # Only double quotes allow escapes.
            text = _escape_variables(dump(values, default_style='"', **options))
        return text
    text = dump(values, file_format="json", indent=4, ensure_ascii=False)
    if repr(json.loads(text)) != repr(values):
        warnings.warn(
            "JSON has no tuples and only text keys, so this config will load back changed; "
            "dump it as .py or .yaml to keep it exact",
            stacklevel=3,
        )
    return _escape_variables(text) + "\n"


def to_python(values: dict[Any, Any], strict: bool = True) -> str:
    """Write `values` as formatted Python.

    A value that has no source form raises TypeError, or is shown as its quoted repr if not `strict`.
    """
    lines = []
    # A key named like a builtin that the text calls would hide it from later lines, so it goes last.
    for key in sorted(values, key=lambda key: key in _BUILTINS):
        if strict and str(key).startswith("__"):
            raise ValueError(f"a .py config cannot hold the top-level key {key!r}; dump it as .yaml")
        target = key if _is_name(key) else f"globals()[{_source(key, str(key), strict)}]"
        lines.append(f"{target} = {_source(values[key], str(key), strict)}\n")
    return _formatted(_escape_variables("".join(lines)))


@functools.lru_cache(maxsize=4)  # yapf takes seconds on a pose config, and a training script asks three times
def _formatted(source: str) -> str:
    from yapf.yapflib.yapf_api import FormatCode  # Slow to import.

    return FormatCode(source, style_config=_STYLE)[0]


def _source(value: Any, path: str, strict: bool) -> str:
    def joined(items: Any) -> str:
        return ", ".join(_source(item, f"{path}.{index}", strict) for index, item in enumerate(items))

    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or kind in (bool, int, float, str, bytes, range):
        return repr(value)
    if isinstance(value, dict):
        items = {key: _source(item, f"{path}.{key}", strict) for key, item in value.items()}
        if all(map(_is_name, items)):
            return f"dict({', '.join(f'{key}={item}' for key, item in items.items())})"
        return "{" + ", ".join(f"{_source(key, path, strict)}: {item}" for key, item in items.items()) + "}"
    if isinstance(value, list):
        return f"[{joined(value)}]"
    if isinstance(value, tuple):
        return f"({joined(value)}{',' if len(value) == 1 else ''})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{joined(sorted(value, key=repr))}])"
    if kind is slice:
        return f"slice({joined([value.start, value.stop, value.step])})"
    if kind in (datetime.date, datetime.datetime):  # YAML makes these.
        return f"__import__('datetime').{kind.__name__}.fromisoformat('{value}')"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if name := _import_name(value):
        return f"__import__('pkgutil').resolve_name({name!r})"
    if hasattr(value, "tolist"):  # Arrays, tensors and their scalars.
        return _source(value.tolist(), path, strict)
    if strict:
        raise TypeError(f"{path} is a {kind.__name__}, which cannot be written to a config file")
    return repr(repr(value))


def _is_name(key: object) -> bool:
    if not isinstance(key, str) or unicodedata.normalize("NFKC", key) != key:  # Python would normalise it.
        return False
    return key.isidentifier() and not keyword.iskeyword(key) and key != "__debug__"


def _import_name(value: Any) -> str | None:
    """The "module:name" of a class or a function that another process could import."""
    module, name = getattr(value, "__module__", ""), getattr(value, "__qualname__", "")
    is_importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is value
    return f"{module}:{name}" if is_importable else None


def _escape_variables(text: str) -> str:
    """Keep strings that look like variables as text. All three formats read this escape as a brace."""
    return VARIABLE.sub(lambda match: r"\u007b" + match[0][1:], text)
