"""Turning a config's values into text that loads back equal."""

import datetime
import json
import keyword
import math
import os
import sys
import unicodedata
import warnings
from typing import Any, NamedTuple

from mmfoundation.config.variables import VARIABLE
from mmfoundation.fileio import dump

__all__ = ["to_python", "to_text"]

_BUILTINS = {"dict", "float", "frozenset", "globals", "range", "set", "slice"}
_WIDTH = 79
_INDENT = "    "


class _Group(NamedTuple):
    """Source in brackets, with commas between its items. Each item follows a label, such as `depth=`."""

    opening: str
    items: list[tuple[str, "str | _Group"]]
    closing: str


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
        target = key if _is_name(key) else f"globals()[{_one_line(_source(key, str(key), strict))}]"
        lines.append(_laid_out(f"{target} = ", _source(values[key], str(key), strict), "") + "\n")
    return _escape_variables("".join(lines))


def _one_line(source: str | _Group) -> str:
    if isinstance(source, str):
        return source
    return (
        source.opening + ", ".join(label + _one_line(item) for label, item in source.items) + source.closing
    )


def _laid_out(label: str, source: str | _Group, indent: str) -> str:
    """One line if that fits, or else a line for each item. Short items without labels share lines.

    A general formatter weighs every place to break a line, and takes seconds on a palette.
    """
    line = indent + label + _one_line(source)
    if isinstance(source, str) or len(line) < _WIDTH:
        return line
    rows: list[str] = []
    may_share = all(not name and _is_plain(item) for name, item in source.items)
    for name, item in source.items:
        row = _laid_out(name, item, indent + _INDENT)
        if may_share and rows and len(joined := f"{rows[-1]}, {row.lstrip()}") < _WIDTH:
            rows[-1] = joined
        else:
            rows.append(row)
    return f"{indent}{label}{source.opening}\n" + ",\n".join(rows) + source.closing


def _is_plain(source: str | _Group) -> bool:
    return isinstance(source, str) or all(not label and isinstance(item, str) for label, item in source.items)


def _source(value: Any, path: str, strict: bool) -> str | _Group:
    def group(opening: str, items: Any, closing: str) -> _Group:
        sources = (_source(item, f"{path}.{index}", strict) for index, item in enumerate(items))
        return _Group(opening, [("", source) for source in sources], closing)

    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or kind in (bool, int, float, str, bytes, range):
        return repr(value)
    if isinstance(value, dict):
        items = {key: _source(item, f"{path}.{key}", strict) for key, item in value.items()}
        if all(map(_is_name, items)):
            return _Group("dict(", [(f"{key}=", item) for key, item in items.items()], ")")
        return _Group("{", [(f"{_one_line(_source(key, path, strict))}: ", items[key]) for key in items], "}")
    if isinstance(value, list):
        return group("[", value, "]")
    if isinstance(value, tuple):
        return group("(", value, ", )" if len(value) == 1 else ")")
    if kind in (set, frozenset):
        return group(f"{kind.__name__}([", sorted(value, key=repr), "])")
    if kind is slice:
        return group("slice(", [value.start, value.stop, value.step], ")")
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
