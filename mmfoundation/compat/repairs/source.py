"""A module's text, and edits to it at the places of syntax nodes."""

import ast
import bisect
import itertools
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from mmfoundation.compat.repairs.names import Tree

__all__ = ["Edit", "Source", "imported"]

# The order of splices at one position.
_CLOSES, _NEW_LINE, _OPENS, _REPLACES = range(4)


def imported(target: str) -> str:
    """What stands for "module:name" in the text of an edit. Applying the edit adds the import."""
    return f"\0{target}\0"  # No source has that character.


class _Splice(NamedTuple):
    """Positions count UTF-8 bytes, as those of `ast` do. Sorting gives the order of the result."""

    start: int
    kind: int
    nesting: int
    end: int
    text: str


class Edit(NamedTuple):
    """The change at one place."""

    splices: tuple[_Splice, ...] = ()


class Source:
    """The text of a module, which remembers the line of the original that each of its lines comes from."""

    def __init__(self, text: str, origins: list[int] | None = None) -> None:
        self.text = text
        self.origins = origins or list(range(1, text.count("\n") + 2))

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.text)

    def text_of(self, node: ast.AST) -> str:
        return self._bytes[slice(*self._span(node))].decode()

    def replace(self, node: ast.AST, text: str) -> Edit:
        start, end = self._span(node)
        return self._at(node, _Splice(start, _REPLACES, -end, end, text))

    def surround(self, node: ast.AST, before: str, after: str = "") -> Edit:
        """Unlike a replacement, this leaves room for other edits inside the node."""
        start, end = self._span(node)
        return self._at(
            node, _Splice(start, _OPENS, -end, start, before), _Splice(end, _CLOSES, -start, end, after)
        )

    def call_on(self, node: ast.AST, function: str) -> Edit:
        """Pass an expression through the function "module:name"."""
        return self.surround(node, f"{imported(function)}(", ")")

    def is_passed_to(self, node: ast.AST, function: str) -> bool:
        """Whether `call_on` has been here."""
        call = self.tree.parents.get(node)
        return isinstance(call, ast.Call) and self.tree.resolve(call.func) == function.replace(":", ".")

    def is_within(self, edit: Edit, statement: ast.stmt) -> bool:
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        return all(self._line_of(splice.start) in lines for splice in edit.splices)

    def line_before(self, line: int, text: str) -> Edit:
        """Add a line, indented like the one that has that number."""
        start = self._line_starts[line - 1]
        old = self._bytes[start : self._line_starts[line]]
        indent = old[: len(old) - len(old.lstrip())].decode()
        return Edit((_Splice(start, _NEW_LINE, 0, start, f"{indent}{text}\n"),))

    def edited(self, edits: Iterable[Edit]) -> "Source":
        """The text after these edits. One inside a part that another replaces is dropped."""
        splices = sorted(splice for edit in edits for splice in edit.splices)
        pieces: list[bytes] = []
        origins, done = self.origins[:1], 0
        for splice in sorted(self._with_imports(splices)):
            if splice.start < done:
                continue
            kept, first, last = (self._line_of(offset) for offset in (done, splice.start, splice.end))
            origins += self.origins[kept:first]
            origins += [self.origins[min(first + n, last - 1)] for n in range(splice.text.count("\n"))]
            pieces += self._bytes[done : splice.start], splice.text.encode()
            done = splice.end
        origins += self.origins[self._line_of(done) :]
        return Source(b"".join([*pieces, self._bytes[done:]]).decode(), origins)

    def import_before(self, line: int, statement: str) -> Edit:
        """Add an import to the top level, after the last one that comes before `line`."""
        body = self.tree.module.body
        starts = [min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) for node in body]
        user = bisect.bisect_left(starts, starts[max(bisect.bisect_right(starts, line) - 1, 0)])
        imports = [node for node in body[:user] if isinstance(node, ast.Import | ast.ImportFrom)]
        after = (imports[-1].end_lineno or 0) + 1 if imports else starts[user]
        if any(node.lineno < after <= (node.end_lineno or 0) for node in body):  # after a semicolon
            after = starts[user]
        start = self._line_starts[after - 1]
        return Edit((_Splice(start, _NEW_LINE, -1, start, f"{statement}\n"),))

    def _with_imports(self, splices: list[_Splice]) -> list[_Splice]:
        """Give each thing from `imported` a private name, and import it before its first use."""
        aliases: dict[str, str] = {}
        imports: list[_Splice] = []

        def named(splice: _Splice) -> _Splice:
            def alias_of(found: re.Match[str]) -> str:
                if found[0] not in aliases:
                    alias = f"_{found[2].lstrip('_')}"
                    while re.search(rf"\b{alias}\b", self.text) or alias in aliases.values():
                        alias += "_"
                    aliases[found[0]] = alias
                    statement = f"from {found[1]} import {found[2]} as {alias}"
                    imports.extend(self.import_before(self._line_of(splice.start), statement).splices)
                return aliases[found[0]]

            return splice._replace(text=re.sub(r"\0([\w.]+):(\w+)\0", alias_of, splice.text))

        return [*map(named, splices), *imports]

    def _at(self, node: ast.AST, *splices: _Splice) -> Edit:
        # Before Python 3.12, the positions inside an f-string of several lines are wrong.
        texts = [outer for outer in self.tree.ancestors(node) if isinstance(outer, ast.JoinedStr)]
        is_misplaced = texts and re.sub(rb"\s", b"", self._bytes[slice(*self._span(node))]) != (
            re.sub(r"\s", "", ast.unparse(node)).encode()
        )
        return Edit() if is_misplaced and texts[-1].lineno != texts[-1].end_lineno else Edit(splices)

    def _span(self, node: Any) -> tuple[int, int]:
        starts = self._line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset

    def _line_of(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)

    @cached_property
    def _bytes(self) -> bytes:
        return self.text.encode()

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]
