"""A tensor made on the CPU, as by a bare `torch.arange`, and then indexed with tensors from a GPU.

torch used to fetch such indices by itself, and now refuses. The repaired code fetches them, so the result
lies on the CPU, where the code that follows has always found it.
"""

import ast
import re
from collections.abc import Iterator

from mmfoundation.compat.repairs.names import Tree
from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]

_HELPER = "mmfoundation.compat.runtime.tensors:any_index"
_FACTORIES = [
    "arange",
    "range",
    "linspace",
    "randperm",
    "randint",
    "rand",
    "randn",
    "zeros",
    "ones",
    "empty",
    "full",
    "eye",
    "tensor",
    "as_tensor",
    "from_numpy",
    "Tensor",
    "LongTensor",
    "FloatTensor",
    "IntTensor",
    "BoolTensor",
    "ByteTensor",
]
#: Methods that may move a tensor, or give something else than a tensor.
_LEAVING = {"to", "cuda", "type_as", "numpy", "tolist", "item", "size", "dim", "split", "chunk", "unbind"}


def _find(source: Source) -> Iterator[Edit]:
    tree = source.tree
    on_cpu: set[tuple[ast.AST | None, str]] = set()
    for assignment in sorted(tree.nodes(ast.Assign), key=lambda node: node.lineno):
        if _is_on_cpu(tree, assignment.value, on_cpu):
            on_cpu.update(_variable(tree, target) for target in assignment.targets)
    for subscript in tree.nodes(ast.Subscript):
        if _may_hold_tensors(subscript.slice) and _is_on_cpu(tree, subscript.value, on_cpu):
            yield source.call_on(subscript.value, _HELPER)


def _variable(tree: Tree, node: ast.expr) -> tuple[ast.AST | None, str]:
    """A local name within its scope, or an attribute such as `self.points` anywhere in the module."""
    return tree.scope_of(node) if isinstance(node, ast.Name) else None, ast.unparse(node)


def _is_on_cpu(tree: Tree, node: ast.expr, known: set[tuple[ast.AST | None, str]]) -> bool:
    """Whether an expression may be a tensor that was made with no device. A wrong yes does no harm."""
    match node:
        case ast.Name() | ast.Attribute():
            return bool(known) and _variable(tree, node) in known
        case ast.Subscript(value=value):
            return _is_on_cpu(tree, value, known)
        case ast.BinOp(left=left, right=right):
            return _is_on_cpu(tree, left, known) or _is_on_cpu(tree, right, known)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            if (name := tree.resolve(function) or "").startswith("torch."):
                if name.removeprefix("torch.") in _FACTORIES:
                    return all(keyword.arg != "device" for keyword in keywords)
                parts = getattr(arguments[0], "elts", arguments[:1]) if arguments else []  # as of torch.cat
                return any(_is_on_cpu(tree, part, known) for part in parts)
            if isinstance(function, ast.Attribute) and function.attr not in _LEAVING:
                return function.attr == "cpu" or _is_on_cpu(tree, function.value, known)
            if isinstance(function, ast.Attribute) and function.attr == "to":  # perhaps only to a dtype
                is_dtype = len(arguments) == 1 and (tree.resolve(arguments[0]) or "").startswith("torch.")
                return is_dtype and _is_on_cpu(tree, function.value, known)
    return False


def _may_hold_tensors(index: ast.expr) -> bool:
    if isinstance(index, ast.Tuple | ast.List):
        return any(map(_may_hold_tensors, index.elts))
    if isinstance(index, ast.UnaryOp):
        return _may_hold_tensors(index.operand)
    return not isinstance(index, ast.Slice | ast.Constant)


REPAIRS = [
    Repair(
        "torch no longer indexes a CPU tensor with indices on a GPU",
        re.compile(rf"\.(?:{'|'.join(_FACTORIES)}|cpu)\(").search,
        _find,
    )
]
