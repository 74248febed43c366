"""CUDA taken for granted. With a GPU, the repaired code does what it did; without, it uses the CPU."""

import ast
import re
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair, rewrite
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["REPAIRS"]

_OURS = "mmfoundation.compat.runtime.cuda"
#: The functions of `torch.cuda` that raise without a GPU.
_FUNCTIONS = "current_device set_device synchronize max_memory_allocated reset_peak_memory_stats device"
_DEVICE_SETTING = re.compile(r"\w*device\w*|map_location|dev", re.IGNORECASE)
_ASKS_FOR_CUDA = re.compile(r"cuda.*available|is_cuda\b|IS_CUDA_AVAILABLE")


def _find(source: Source) -> Iterator[Edit]:
    tree = source.tree
    for call in tree.nodes(ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr == "cuda":
            yield from _passed(source, call.func.value, "movable")
    for text in (*tree.nodes(ast.Constant), *tree.nodes(ast.JoinedStr)):
        if (whole := _cuda_device_from(source, text)) and _is_a_setting(source, whole):
            yield from _passed(source, whole, "usable")
    for keyword in tree.nodes(ast.keyword):
        if keyword.arg == "device_ids":
            yield from _passed(source, keyword.value, "device_ids")
    for call in tree.calls("torch.distributed.init_process_group"):
        for backend in call.args[:1] or [each.value for each in call.keywords if each.arg == "backend"]:
            if not isinstance(backend, ast.Constant | ast.Starred) or "nccl" in ast.unparse(backend):
                yield from _passed(source, backend, "backend")
    for node, name in tree.references():
        owner, _, member = name.rpartition(".")
        if owner != "torch.cuda" or _is_guarded(source, node):
            continue
        parent = tree.parents[node]
        if member in _FUNCTIONS.split() and getattr(parent, "func", None) is node:
            yield source.replace(node, imported(f"{_OURS}:{member}"))
        elif member.endswith("Tensor") and _makes_tensors(parent):
            yield from _passed(source, node, "tensor_type")


def _passed(source: Source, node: ast.expr, helper: str) -> Iterator[Edit]:
    function = f"{_OURS}:{helper}"
    is_done = isinstance(node, ast.Call) and source.tree.resolve(node.func) == f"{_OURS}.{helper}"
    if not (is_done or source.is_passed_to(node, function) or _is_guarded(source, node)):
        yield source.call_on(node, function)


def _cuda_device_from(source: Source, text: ast.expr) -> ast.expr | None:
    """The expression that names a GPU and starts with this literal, such as `"cuda:{}".format(rank)`."""
    parents = source.tree.parents
    first = text.values[0] if isinstance(text, ast.JoinedStr) and text.values else text
    value = getattr(first, "value", None)
    if not isinstance(value, str) or not re.fullmatch(r"cuda(:(\d*|%.|\{.*\}))?", value):
        return None
    outer = parents[text]
    whole: ast.AST = text
    if isinstance(outer, ast.BinOp) and outer.left is text:
        whole = outer
    elif isinstance(outer, ast.Attribute) and outer.attr == "format":
        whole = parents[outer]
    call = parents[whole]
    if isinstance(call, ast.Call) and source.tree.resolve(call.func) == "torch.device":
        return call
    return whole if isinstance(whole, ast.expr) else None


def _is_a_setting(source: Source, node: ast.expr) -> bool:
    """Whether a device's name says where to work, and is not only compared or used as a key."""
    names: list[str | None] = []
    match parent := source.tree.parents[node]:
        case ast.Call(func=ast.Attribute(attr="to" | "load")):
            return True
        case ast.keyword(arg="default"):  # of argparse
            names = [ast.unparse(option).strip("'-") for option in source.tree.parents[parent].args]  # type: ignore[attr-defined]
        case ast.keyword(arg=name):
            names = [name]
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            names = [ast.unparse(target).strip("']").replace("['", ".").rpartition(".")[2]]
        case ast.arguments():
            positional = [*parent.posonlyargs, *parent.args][::-1]
            defaults = [*zip(positional, parent.defaults[::-1], strict=False)]
            defaults += zip(parent.kwonlyargs, parent.kw_defaults, strict=True)  # type: ignore[arg-type]
            names = [argument.arg for argument, default in defaults if default is node]
    is_device = isinstance(node, ast.Call) and source.tree.resolve(node.func) == "torch.device"
    if is_device and not isinstance(parent, ast.Compare):
        return True
    return any(name and name != "device_type" and _DEVICE_SETTING.fullmatch(name) for name in names)


def _makes_tensors(parent: ast.AST) -> bool:
    """Whether a tensor type is used, and not only tested for or listed in an annotation."""
    is_test = isinstance(parent, ast.Call) and getattr(parent.func, "id", None) == "isinstance"
    return isinstance(parent, ast.Call | ast.Assign | ast.IfExp) and not is_test


def _is_guarded(source: Source, node: ast.AST) -> bool:
    """Whether the code runs only after asking for a GPU."""
    inner = node
    for outer in source.tree.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and inner in _listed(outer.body):
            test = outer.test
            terms = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
            plain = (term for term in terms if isinstance(term, ast.Call | ast.Name | ast.Attribute))
            if any(_ASKS_FOR_CUDA.search(ast.unparse(term)) for term in plain):
                return True
        inner = outer
    return False


def _listed(body: ast.expr | list[ast.stmt]) -> list:
    return body if isinstance(body, list) else [body]


REPAIRS = [
    Repair(
        "it insists on CUDA where there is none",
        re.compile(r"""\.cuda\b|['"]cuda|device_ids\s*=|init_process_group""").search,
        _find,
    ),
    rewrite(
        "it refuses RoIPool on the CPU, where ours runs",
        "for $m in $model.modules(): assert not isinstance($m, RoIPool), $why",
        "pass",
    ),
]
