"""Samplers that pass their data set on to torch's `Sampler`, which ignored it and now refuses it."""

import ast
import re
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]

_SAMPLER = re.compile(r"torch\.utils\.data\.(sampler\.)?Sampler")


def _find(source: Source) -> Iterator[Edit]:
    tree = source.tree
    for call in tree.nodes(ast.Call):
        match call.func:
            case ast.Attribute(ast.Call(ast.Name("super")), "__init__") if call.args or call.keywords:
                classes = [outer for outer in tree.ancestors(call) if isinstance(outer, ast.ClassDef)]
                if classes and len(bases := classes[0].bases) == 1:
                    base = bases[0].value if isinstance(bases[0], ast.Subscript) else bases[0]  # Sampler[int]
                    if _SAMPLER.fullmatch(tree.resolve(base) or ""):
                        yield source.replace(call, f"{ast.unparse(call.func)}()")


REPAIRS = [Repair("torch's Sampler no longer takes a data set", re.compile(r"\bSampler[\[)]").search, _find)]
