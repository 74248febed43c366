"""Apply repairs to a module's text, and compile the result as if it were the file on disk."""

import ast
from collections import Counter
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Source

__all__ = ["Repaired", "apply_repairs"]


class Repaired(NamedTuple):
    """A module before and after, and at how many places each repair changed it."""

    before: Source
    after: Source
    counts: Counter[Repair]

    def count_mended(self, repair: Repair) -> int:
        """At how many places the file on disk has what `repair` would have written."""
        return repair.mended(self.before) if _parses(self.before) else 0

    def compile(self, file: str, as_script: bool = False) -> CodeType:
        """Code whose tracebacks point into the file on disk, although repairs add and remove lines."""
        tree = self.after.tree
        old_lines, new_lines = self.before.text.split("\n"), self.after.text.split("\n")
        origins = self.after.origins
        is_edited = [new != old_lines[origin - 1] for new, origin in zip(new_lines, origins, strict=True)]
        node: Any
        for node in tree.parents:
            if hasattr(node, "end_col_offset"):
                first, last = node.lineno - 1, node.end_lineno - 1
                if is_edited[first] or is_edited[last]:  # Python would underline the wrong part of it.
                    node.col_offset = node.end_col_offset = -1
                node.lineno, node.end_lineno = origins[first], origins[last]
        if as_script:
            # Python gives a script no spec, by which multiprocessing knows to run it again from its path.
            preamble = sum(1 for node in tree.module.body if getattr(node, "module", None) == "__future__")
            preamble += ast.get_docstring(tree.module) is not None
            tree.module.body[preamble:preamble] = ast.parse("__spec__ = __package__ = None").body
        return compile(tree.module, file, "exec", dont_inherit=True)


def apply_repairs(text: str, repairs: Iterable[Repair]) -> Repaired:
    """Each repair sees the result of those before it. Text that is not Python stays as it is."""
    source = before = Source(text)
    counts = Counter[Repair]()
    for repair in repairs:
        if not (repair.trigger(source.text) and _parses(before)):
            continue
        if edits := [edit for edit in repair.find(source) if edit.splices]:
            source, counts[repair] = source.edited(edits), len(edits)
    return Repaired(before, source, counts)


def _parses(source: Source) -> bool:
    try:
        return bool(source.tree)
    except (SyntaxError, ValueError, RecursionError):  # Python will say so when it compiles the file.
        return False
