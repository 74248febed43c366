"""Reading a config file together with its bases."""

import inspect
import io
import json
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import yaml

from mmfoundation.config.config_dict import ConfigDict
from mmfoundation.config.merge import merge
from mmfoundation.config.variables import Variables
from mmfoundation.fileio import HardDiskBackend, load
from mmfoundation.utils import StrPath, check_file_exist, is_seq_of

__all__ = ["Loaded", "Loader", "check_size", "format_of", "read_text"]

MAX_BASE_DEPTH = 64
MAX_DEPTH = 64
MAX_VALUES = 1_000_000

_FORMATS = {"py": "py", "json": "json", "yaml": "yaml", "yml": "yaml"}
_Inherit = Callable[[Any], ConfigDict]


@dataclass
class Loaded:
    """A config with its bases merged in."""

    values: dict[Any, Any] = field(default_factory=dict)
    # For each top-level key, the files that set it, bases first.
    setters: dict[Any, list[Path]] = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)


class Loader:
    """Loads one config. A base that is reached along several paths is read once."""

    def __init__(self, use_predefined_variables: bool = True) -> None:
        self._use_predefined = use_predefined_variables
        self._finished: dict[Path, Loaded] = {}
        self._chain: list[Path] = []

    def load_file(self, filename: StrPath) -> Loaded:
        path = Path(os.path.abspath(os.path.expanduser(filename)))
        if path in self._chain:
            raise ValueError(f"configs inherit in a circle: {self._show_chain(path)}")
        if len(self._chain) > MAX_BASE_DEPTH:
            raise ValueError(f"{self._chain[0]} has more than {MAX_BASE_DEPTH} levels of bases")
        if self._chain and not path.is_file():
            raise FileNotFoundError(f"{path} does not exist; it is a base of {self._chain[-1]}")
        if path not in self._finished:
            check_file_exist(path)
            self._finished[path] = self.load_text(read_text(path), path, format_of(path))
        return self._finished[path]

    def load_text(self, text: str, path: Path, file_format: str) -> Loaded:
        """Load `text` as if it were the file at `path`."""
        self._chain.append(path)
        inherited: dict[str, ConfigDict] = {}  # This file's own copy of its bases, by `repr(_base_)`.

        def inherit(names: Any) -> ConfigDict:
            if repr(names) not in inherited:
                inherited[repr(names)] = ConfigDict(self._load_bases(names, path).values)
            return inherited[repr(names)]

        if file_format == "py":
            own = self._run_python(text, path, inherit)
        else:
            own = self._parse_data(text, path, file_format, inherit)
        check_size(own, path)
        names = own.pop("_base_", None)
        bases = self._load_bases(names, path)
        self._chain.pop()
        if "_deprecation_" in own:
            _warn_deprecated(path, own.pop("_deprecation_"))
        edited = inherited.get(repr(names), bases.values)
        try:
            values = merge(edited, own)
        except TypeError as error:
            raise TypeError(f"{path}: {error}") from None
        setters = {key: bases.setters.get(key, []) for key in values}
        for key in values:
            if key in own or (
                edited is not bases.values and repr(edited[key]) != repr(bases.values.get(key))
            ):
                setters[key] = [*setters[key], path]
        return Loaded(values, setters, bases.texts | {path: text})

    def _variables(self, path: Path, values: dict[Any, Any], inherit: _Inherit) -> Variables:
        # `values` fills up later, and so `_base_` is looked at only when a variable needs it.
        return Variables(path, self._use_predefined, lambda: inherit(values.get("_base_")))

    def _run_python(self, text: str, path: Path, inherit: _Inherit) -> dict[Any, Any]:
        namespace: dict[Any, Any] = {"__file__": str(path), "__name__": "__config__"}
        self._variables(path, namespace, inherit).execute(text, namespace)
        return {name: value for name, value in namespace.items() if _is_setting(name, value)}

    def _parse_data(self, text: str, path: Path, file_format: str, inherit: _Inherit) -> dict[Any, Any]:
        header: dict[str, Any] = {}
        variables = self._variables(path, header, inherit)
        marked = variables.mark_json(text) if file_format == "json" else variables.mark(text)
        try:
            values = load(io.StringIO(marked), file_format)
        except (ValueError, yaml.YAMLError) as error:
            raise ValueError(f"{path} cannot be read as {file_format}: {_explain(error, text)}") from None
        if not isinstance(values, dict | None):
            raise TypeError(f"{path} must hold a mapping at its top level, got a {type(values).__name__}")
        values = values or {}
        check_size(values, path)  # Before anything walks it: YAML's aliases can loop or multiply.
        header["_base_"] = variables.expand(values.get("_base_"))
        return variables.expand(values)

    def _load_bases(self, names: Any, path: Path) -> Loaded:
        if names is None or isinstance(names, str | os.PathLike):
            names = [names] if names else []
        if not is_seq_of(names, (str, os.PathLike)):
            raise TypeError(f"{path}: _base_ must be a file name or a list of them, got {names!r}")
        joined = Loaded()
        for name in names:
            base = self.load_file(path.parent / os.path.expanduser(name))
            joined.texts |= base.texts
            for key, setters in base.setters.items():
                # Bases may share an ancestor. A key is settled if one of them has seen all that set it.
                earlier = joined.setters.get(key, [])
                if set(earlier) <= set(setters):
                    joined.values[key], joined.setters[key] = base.values[key], setters
                elif not set(setters) <= set(earlier):
                    raise KeyError(f"{key} is set by two bases of {path}: {earlier[-1]} and {setters[-1]}")
        return joined

    def _show_chain(self, last: Path) -> str:
        folder = self._chain[0].parent
        return f"{' -> '.join(os.path.relpath(path, folder) for path in [*self._chain, last])} (in {folder})"


def format_of(name: StrPath) -> str:
    """The format ("py", "yaml" or "json") of a file name or a bare suffix."""
    suffix = os.fspath(name).rpartition(".")[2].lower()
    if suffix not in _FORMATS:
        raise OSError(f"a config is a .py, .yaml, .yml or .json file, got {name}")
    return _FORMATS[suffix]


def read_text(path: StrPath) -> str:
    """A config file's text, whatever the locale. Python source may declare its own encoding."""
    if Path(path).suffix.lower() != ".py":
        return HardDiskBackend().get_text(path)
    try:
        return decode_source(Path(path).read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} cannot be decoded ({error}); save it as UTF-8") from None


def check_size(values: dict[Any, Any], source: object) -> None:
    """Refuse a config that is nested too deeply, holds itself, or has too many values."""
    pending: list[tuple[Any, int]] = [(values, 1)]
    count = 0
    while pending:
        container, depth = pending.pop()
        count += len(container)
        if depth > MAX_DEPTH:
            raise ValueError(f"{source} is nested more than {MAX_DEPTH} levels deep, or holds itself")
        if count > MAX_VALUES:
            raise ValueError(f"{source} holds more than {MAX_VALUES:,} values")
        items = container.values() if isinstance(container, dict) else container
        pending += [(item, depth + 1) for item in items if isinstance(item, dict | list | tuple)]


def _explain(error: Exception, text: str) -> str:
    """A parser's complaint on one line, quoting the source so that a stray tab or odd space shows."""
    if isinstance(error, json.JSONDecodeError):
        problem, index = error.msg, error.lineno - 1
    elif isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem, index = str(error.problem), error.problem_mark.line
    else:
        return " ".join(str(error).split())
    line = "".join(text.split("\n")[index : index + 1])
    return f"{problem}, on line {index + 1}: {line[:80]!r}"


def _is_setting(name: object, value: object) -> bool:
    """False for what a Python config only imports or defines on the way to its values."""
    if str(name).startswith("__") or inspect.ismodule(value) or inspect.isroutine(value):
        return False
    return not (inspect.isclass(value) and value.__name__ == name)


def _warn_deprecated(path: Path, details: Any) -> None:
    details = details if isinstance(details, dict) else {}
    advice = {"expected": "use {}", "reference": "see {}"}
    clauses = [form.format(details[key]) for key, form in advice.items() if key in details]
    warnings.warn("; ".join([f"the config {path} is deprecated", *clauses]), DeprecationWarning, 5)
