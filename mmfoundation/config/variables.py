"""`{{ fileDirname }}`, `{{ _base_.key }}` and `{{ $NAME:default }}`; in Python, also a plain `_base_.key`.

Each is swapped for a marker before the file is parsed, and the marker for its value afterwards. So a value
is never parsed as code, whatever quotes or backslashes it holds.
"""

import ast
import contextlib
import copy
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmfoundation.config.config_dict import ConfigDict, map_items
from mmfoundation.config.merge import find_key

__all__ = ["VARIABLE", "Variables"]

_PREDEFINED: dict[str, Callable[[Path], str]] = {
    "fileDirname": lambda path: path.parent.as_posix(),
    "fileBasename": lambda path: path.name,
    "fileBasenameNoExtension": lambda path: path.stem,
    "fileExtname": lambda path: path.suffix,
}
_ENVIRONMENT = r"""(?P<quote>['"]?)[ \t]*\$(?P<environ>\w+)[ \t]*:(?P<default>[^\n{}]*?)(?P=quote)"""
VARIABLE = re.compile(r"\{\{[ \t]*(_base_\.[\w.]+|" + "|".join([*_PREDEFINED, _ENVIRONMENT]) + r")[ \t]*\}\}")

_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_EXPAND = "__expand_variables__"
_OWNER = "__owner_of__"


class Variables:
    """The variables of one file.

    Args:
        path: The file.
        use_predefined: Whether to fill in `fileDirname` and its kin.
        inherited: Returns the merged values of the file's bases, which Python source may change.
    """

    def __init__(self, path: Path, use_predefined: bool, inherited: Callable[[], dict[Any, Any]]) -> None:
        self._path = path
        self._use_predefined = use_predefined
        self._inherited = inherited
        self._found: list[re.Match[str]] = []
        self._prefix = f"__variable_{os.urandom(4).hex()}_"
        self._marker = re.compile(self._prefix + r"(\d+)__")

    def mark(self, text: str) -> str:
        """Swap each variable for a marker that is both a Python name and a plain YAML scalar."""

        def marker(match: re.Match[str]) -> str:
            if match[1] in _PREDEFINED and not self._use_predefined:
                return match[0]
            self._found.append(match)
            return f"{self._prefix}{len(self._found) - 1}__"

        return VARIABLE.sub(marker, text)

    def mark_json(self, text: str) -> str:
        """Like `mark`, and quote the markers that stand outside strings."""
        token = re.compile(f"{_JSON_STRING}|{self._marker.pattern}")
        return token.sub(lambda match: f'"{match[0]}"' if match[1] else match[0], self.mark(text))

    def expand(self, value: Any) -> Any:
        """Fill in the markers in parsed data. A string that is one marker becomes the value itself."""
        if isinstance(value, dict):
            return {self.expand(key): self.expand(item) for key, item in value.items()}
        if not isinstance(value, str):
            return map_items(self.expand, value)
        if whole := self._marker.fullmatch(value):
            variable = self._found[int(whole[1])]
            is_quoted = variable.string.endswith(("'", '"'), 0, variable.start())
            return (
                _literal(self._value(whole)) if variable["environ"] and not is_quoted else self._value(whole)
            )
        return self._marker.sub(lambda match: str(self._value(match)), value)

    def execute(self, source: str, namespace: dict[str, Any]) -> None:
        """Run Python source in `namespace`, with each variable evaluated where it stands."""

        def owner_of(name: str) -> Any:
            """What `_base_` means in `_base_.name`: the settings, except in such as `_base_.append`."""
            files = namespace.get("_base_")
            if files is None:
                raise NameError(f"{self._path} uses _base_.{name}, but has set no _base_ by then")
            return files if hasattr(files, name) and name not in self._inherited() else self._inherited()

        tree = ast.parse(self.mark(source), str(self._path))
        if self._found:
            # Hoist a `_base_` that is assigned below the variables that need it.
            tree.body.sort(key=lambda statement: not _assigns_constant_base(statement))
        if self._found or "_base_." in source or "_base_[" in source:
            tree = ast.fix_missing_locations(_ExpandMarkers(self._prefix).visit(tree))
        namespace.update({_EXPAND: self.expand, _OWNER: owner_of})
        exec(compile(tree, str(self._path), "exec"), namespace)

    def _value(self, marker: re.Match[str]) -> Any:
        variable = self._found[int(marker[1])]
        if name := variable["environ"]:
            if name not in os.environ and not variable["default"].strip():
                raise KeyError(f"{self._path} needs the environment variable {name}, which has no default")
            return os.environ.get(name, variable["default"].strip())
        name = variable[1]
        if name in _PREDEFINED:
            return _PREDEFINED[name](self._path)
        value: Any = self._inherited()
        for part in name.split(".")[1:]:
            try:
                value = value[find_key(value, part)]
            except (LookupError, TypeError):
                raise KeyError(f"{self._path} uses {name}, but its bases have no {part!r} there") from None
        return ConfigDict(value=copy.deepcopy(value)).value


class _ExpandMarkers(ast.NodeTransformer):
    """Wraps the names and strings that hold a marker in a call that expands it, and `_base_` likewise."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._wrap(node, node.id)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._wrap(node, node.value)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self._look_in_bases(node, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._look_in_bases(node, node.slice.value if isinstance(node.slice, ast.Constant) else None)

    def _look_in_bases(self, node: ast.Attribute | ast.Subscript, name: object) -> ast.AST:
        if not (isinstance(node.value, ast.Name) and node.value.id == "_base_" and isinstance(name, str)):
            return self.generic_visit(node)
        node.value = ast.Call(ast.Name(_OWNER, ast.Load()), [ast.Constant(name)], [])
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = [self.visit(part) for part in node.values]
        node.values = [ast.FormattedValue(part, -1) if isinstance(part, ast.Call) else part for part in parts]
        return node

    def _wrap(self, node: ast.expr, text: object) -> ast.expr:
        if not isinstance(text, str) or self._prefix not in text:
            return node
        return ast.copy_location(ast.Call(ast.Name(_EXPAND, ast.Load()), [ast.Constant(text)], []), node)


def _literal(text: str) -> Any:
    """The number, list or constant that `text` spells in Python or JSON; or else the text."""
    for parse in ast.literal_eval, json.loads:
        with contextlib.suppress(SyntaxError, TypeError, ValueError):
            return parse(text)
    return text


def _assigns_constant_base(statement: ast.stmt) -> bool:
    names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return isinstance(statement, ast.Assign) and names == ["_base_"]
