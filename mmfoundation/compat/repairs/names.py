"""What the names in a module's syntax tree refer to."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

__all__ = ["FUNCTIONS", "Tree"]

_Node = TypeVar("_Node", bound=ast.AST)

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Module, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: What a name means if the module never binds it, as after `from common import *`.
_CUSTOMARY = {"np": "numpy", "plt": "matplotlib.pyplot", "numpy": "numpy", "torch": "torch"}


class Tree:
    """A parsed module. Raises SyntaxError if it is not Python."""

    def __init__(self, text: str) -> None:
        self.module = ast.parse(text)
        self.parents: dict[ast.AST, ast.AST] = {}
        self._by_kind: dict[type, list] = defaultdict(list)
        nodes: list[ast.AST] = [self.module]
        for node in nodes:  # which grows
            self._by_kind[type(node)].append(node)
            for child in ast.iter_child_nodes(node):
                self.parents[child] = node
                nodes.append(child)

    def nodes(self, *kinds: type[_Node]) -> list[_Node]:
        """The nodes of these kinds. Within a kind, the outer come first."""
        return [node for kind in kinds for node in self._by_kind.get(kind, ())]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(outer for outer in self.ancestors(node) if isinstance(outer, _SCOPES))

    def resolve(self, node: ast.AST) -> str | None:
        """The imported thing that an expression names: "numpy.int" for `np.int`, None for `self.np.int`."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        scope = self._binding_scope(node.id, node)
        return self._bindings[scope, node.id] if scope else _CUSTOMARY.get(node.id)

    def is_bound(self, name: str, at: ast.AST) -> bool:
        """Whether the module gives `name` a meaning of its own there, which would hide a builtin."""
        return self._binding_scope(name, at) is not None

    def references(self) -> Iterator[tuple[ast.Name | ast.Attribute, str]]:
        """Each expression that reads something imported, with the dotted name of that."""
        nodes: list[ast.Name | ast.Attribute] = [*self.nodes(ast.Attribute), *self.nodes(ast.Name)]
        for node in nodes:
            if isinstance(node.ctx, ast.Load) and (name := self.resolve(node)):
                yield node, name

    def calls(self, *functions: str) -> Iterator[ast.Call]:
        """The calls of these imported functions."""
        return (call for call in self.nodes(ast.Call) if self.resolve(call.func) in functions)

    def _binding_scope(self, name: str, at: ast.AST) -> ast.AST | None:
        scopes = [outer for outer in self.ancestors(at) if isinstance(outer, _SCOPES)]
        # A class's names are not visible from its methods.
        visible = scopes[:1] + [scope for scope in scopes[1:] if not isinstance(scope, ast.ClassDef)]
        return next((scope for scope in visible if (scope, name) in self._bindings), None)

    @cached_property
    def _bindings(self) -> dict[tuple[ast.AST, str], str | None]:
        """By scope and name, what was imported under it. None is for any other binding."""
        bound: list[tuple[ast.AST, str, str | None]] = [(arg, arg.arg, None) for arg in self.nodes(ast.arg)]
        bound += [(node, node.id, None) for node in self.nodes(ast.Name) if isinstance(node.ctx, ast.Store)]
        bound += [(node, node.name, None) for node in self.nodes(ast.FunctionDef)]
        bound += [(node, node.name, None) for node in self.nodes(ast.ClassDef)]
        # Imports come last, so that they count beside `except ImportError: np = None`.
        for plain in self.nodes(ast.Import):
            for alias in plain.names:
                package = alias.name.partition(".")[0]
                bound.append((plain, alias.asname or package, alias.name if alias.asname else package))
        for node in self.nodes(ast.ImportFrom):
            for alias in node.names:
                origin = None if node.level else f"{node.module}.{alias.name}"
                bound.append((node, alias.asname or alias.name, origin))
        return {(self.scope_of(node), name): origin for node, name, origin in bound}
