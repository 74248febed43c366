"""What a repair is, and the kinds that can be declared without writing a search."""

import ast
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from string import Template
from typing import Any, NamedTuple

from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["Repair", "fingerprint", "rewrite", "within", "wrap"]

_HOLE = "_hole_"
_LITERALS = str, bytes, int, float
_ATOMS = ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.Dict, ast.Constant


class Repair(NamedTuple):
    """One fault, and how to mend it.

    Attributes:
        reason: What is wrong, in a line.
        trigger: A quick look at a file's text. Unless it gives something true, the file is not parsed.
        find: Gives an edit for each place that has the fault. It finds nothing in its own result.
        mended: Counts the places that have been mended on disk, as by the diff of `mmfoundation repair`.
    """

    reason: str
    trigger: Callable[[str], object]
    find: Callable[[Source], Iterable[Edit]]
    mended: Callable[[Source], int] = lambda source: 0


def rewrite(reason: str, old: str, new: str) -> Repair:
    """Replace an expression or a statement, however it is spaced, quoted or wrapped.

    In `old`, `$name` matches any expression, whose text `new` can then use. `new` may also hold
    `{{module:name}}`, which gets imported. For example: `rewrite(why, "$a.tostring()", "$a.tobytes()")`.
    """
    words = re.findall(r"(?<![\w$])\w+", old)
    template = re.sub(r"\{\{([\w.:]+)\}\}", lambda found: imported(found[1]), new)

    def find(source: Source) -> Iterator[Edit]:
        for node, holes in _matches(source, old):
            texts = {name.removeprefix(_HOLE): _operand(source, part) for name, part in holes.items()}
            yield source.replace(node, Template(template).substitute(texts))

    def mended(source: Source) -> int:
        return sum(1 for _ in _matches(source, re.sub(r"\{\{[\w.]+:(\w+)\}\}", r"$\1", new)))

    return Repair(reason, lambda text: all(word in text for word in words), find, mended)


def wrap(reason: str, definition: str, wrapper: Callable[[Any], Any] | str) -> Repair:
    """Decorate the function, class or "Class.method" of that name.

    `wrapper` must be importable. It may be given as "module:name", to be imported only where it is used.
    """
    target = wrapper if isinstance(wrapper, str) else f"{wrapper.__module__}:{wrapper.__name__}"
    name = definition.rpartition(".")[2]

    def definitions(source: Source, wrapped: bool) -> Iterator[ast.stmt]:
        for node in _definitions(source, definition):
            if (target.replace(":", ".") in map(source.tree.resolve, node.decorator_list)) == wrapped:
                yield node

    def find(source: Source) -> Iterator[Edit]:
        decorator = "@" + imported(target)
        return (source.line_before(node.lineno, decorator) for node in definitions(source, wrapped=False))

    return Repair(reason, lambda text: name in text, find, lambda source: len([*definitions(source, True)]))


def within(definition: str, fingerprints: str, *repairs: Repair) -> Repair:
    """Make all of `repairs` inside one function, and only if its `fingerprint` is among those given.

    That is for changes that are right only together, or only for the code that they were written against.
    """
    name = definition.rpartition(".")[2]

    def find(source: Source) -> Iterator[Edit]:
        for node in _definitions(source, definition):
            if fingerprint(node) in fingerprints.split():
                edits = (edit for repair in repairs for edit in repair.find(source))
                yield from (edit for edit in edits if source.is_within(edit, node))

    return Repair(repairs[0].reason, lambda text: name in text, find)


def fingerprint(function: Any) -> str:
    """A digest of a function's parameters and body, the same in any Python, layout and docstring."""
    parameters = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    body = function.body[ast.get_docstring(function) is not None :]
    facts = [
        (type(node).__name__, *(value for _, value in ast.iter_fields(node) if isinstance(value, _LITERALS)))
        for part in (*function.args.defaults, *body)
        for node in ast.walk(part)
    ]
    return hashlib.blake2b(ascii([parameters, facts]).encode(), digest_size=4).hexdigest()


def _definitions(source: Source, definition: str) -> Iterator[ast.FunctionDef | ast.ClassDef]:
    *owners, name = definition.split(".")
    tree = source.tree
    nodes: list[ast.FunctionDef | ast.ClassDef] = [*tree.nodes(ast.FunctionDef), *tree.nodes(ast.ClassDef)]
    for node in nodes:
        outer = [each.name for each in tree.ancestors(node) if isinstance(each, ast.ClassDef)]
        if node.name == name and outer[::-1] == owners:
            yield node


def _matches(source: Source, code: str) -> Iterator[tuple[ast.AST, dict[str, ast.AST]]]:
    pattern = _parse(code)
    for node in source.tree.nodes(type(pattern)):
        holes: dict[str, ast.AST] = {}
        if _fits(pattern, node, holes):
            yield node, holes


@cache
def _parse(code: str) -> ast.AST:
    statement = ast.parse(code.replace("$", _HOLE)).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


def _fits(pattern: Any, node: Any, holes: dict[str, ast.AST]) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.startswith(_HOLE) and isinstance(node, ast.expr):
        return ast.unparse(holes.setdefault(pattern.id, node)) == ast.unparse(node)
    if type(pattern) is not type(node):
        return False
    if isinstance(pattern, list):
        return len(pattern) == len(node) and all(map(_fits, pattern, node, [holes] * len(node)))
    if isinstance(pattern, ast.AST):
        return all(_fits(value, getattr(node, field), holes) for field, value in ast.iter_fields(pattern))
    return bool(pattern == node)


def _operand(source: Source, node: ast.AST) -> str:
    """A node's text, in a form that means the same wherever it is put."""
    text = source.text_of(node)
    return text if isinstance(node, _ATOMS) and "\n" not in text else f"({text})"
