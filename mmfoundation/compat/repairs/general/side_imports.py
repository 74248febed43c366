"""Imports at the top of a file that cannot be satisfied, and that a training run has no use for.

Some are for one data set's metric, from a package that is not on PyPI. Others an editor added by mistake,
from a module that Python has since dropped. Where the module is absent, its names now fail only when called.
"""

import ast
import re
from collections.abc import Collection, Iterator
from functools import partial

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["DISPENSABLE", "REPAIRS", "dispensing_with"]

_NOT_ON_PYPI = "panopticapi poseval pydensecrf"
_DROPPED = "asyncore audioop binhex cgi cgitb chunk formatter imp lib2to3 nis pipes symbol telnetlib turtle"
DISPENSABLE = frozenset(f"{_NOT_ON_PYPI} {_DROPPED}".split())
_HELPER = "mmfoundation.compat.runtime.imports:placeholders_for"


def _find(packages: Collection[str], source: Source) -> Iterator[Edit]:
    body = source.tree.module.body
    for statement in body:
        match statement:
            case ast.Import(names=[ast.alias(name=module)]) | ast.ImportFrom(module=str(module), level=0):
                package = module.partition(".")[0]
                has_own_line = sum(other.lineno == statement.lineno for other in body) == 1
                if package in packages and has_own_line:
                    yield source.surround(statement, f"with {imported(_HELPER)}({package!r}): ")


def dispensing_with(reason: str, packages: Collection[str]) -> Repair:
    """Let a file be imported without these top-level packages."""
    imports_one = re.compile(rf"^(?:from|import) +(?:{'|'.join(sorted(packages))})\b", re.MULTILINE)
    return Repair(reason, imports_one.search, partial(_find, packages))


REPAIRS = [dispensing_with("it imports a module that it seldom needs and may not get", DISPENSABLE)]
