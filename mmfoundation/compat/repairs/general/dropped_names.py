"""Names that Python and the libraries have dropped, whatever a module imports them as."""

import ast
import builtins
import re
from collections.abc import Iterator
from functools import partial

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["REPAIRS"]

_OURS = "mmfoundation.compat.runtime"


def _moved(old: str, new: str, names: str) -> dict[str, str]:
    """Names of the module `old` that the module `new` has. "a=b" is for one that is now called b."""
    pairs = (name.partition("=") for name in names.split())
    return {f"{old}.{name}": f"{new}:{successor or name}" for name, _, successor in pairs}


#: Under each reason, the old dotted names and their successors as "module:name".
_DROPPED = {
    "Python has dropped collections.Sequence and other names": {
        **_moved(
            "collections", "collections.abc", "Callable Collection Container Generator Hashable Iterable"
        ),
        **_moved("collections", "collections.abc", "Iterator Mapping Sequence Set Sized Reversible"),
        **_moved("collections", "collections.abc", "MutableMapping MutableSequence MutableSet"),
        **_moved("collections", "collections.abc", "ItemsView KeysView ValuesView"),
        **_moved("fractions", "math", "gcd"),
        **_moved("time", "time", "clock=perf_counter"),
        **_moved("base64", "base64", "encodestring=encodebytes decodestring=decodebytes"),
        **_moved("configparser", "configparser", "SafeConfigParser=ConfigParser"),
        **_moved("imp", "importlib", "reload"),
        **_moved("inspect", f"{_OURS}.python", "getargspec"),
    },
    "numpy has dropped np.int, np.float and other names": {
        **_moved("numpy", "builtins", "int float complex object str unicode=str"),
        **_moved("numpy", "numpy", "bool=bool_ bool8=bool_ long=int_ int0=intp uint0=uintp float_=float64"),
        **_moved("numpy", "numpy", "complex_=complex128 cfloat=complex128 longfloat=longdouble"),
        **_moved("numpy", "numpy", "string_=bytes_ unicode_=str_ str0=str_ bytes0=bytes_ object0=object_"),
        **_moved("numpy", "numpy", "Inf=inf Infinity=inf infty=inf PINF=inf NaN=nan NAN=nan"),
        **_moved("numpy", "numpy", "alltrue=all sometrue=any product=prod cumproduct=cumprod round_=round"),
        **_moved("numpy", "numpy", "row_stack=vstack mat=asmatrix"),
        **_moved("numpy", f"{_OURS}.arrays", "NINF sctypes asfarray asscalar in1d trapz fromstring"),
        **_moved("numpy", f"{_OURS}.arrays", "VisibleDeprecationWarning ComplexWarning AxisError math"),
        **_moved("numpy", f"{_OURS}.arrays", "warnings"),
    },
    "torch has dropped torch._six and other names": {
        **_moved("torch._six", "math", "inf nan"),
        **_moved("torch._six", "builtins", "int_classes=int FileNotFoundError"),
        **_moved("torch._six", "collections", "container_abcs=abc"),
        **_moved("torch._six", f"{_OURS}.python", "string_classes PY3 PY37 queue"),
        **_moved("torch._utils", "itertools", "_accumulate=accumulate"),
        **_moved("torch.nn.modules.linear", "torch.nn", "_LinearWithBias=Linear"),
        **_moved("torch", f"{_OURS}.tensors", "symeig solve qr cholesky"),
    },
    "torchvision has dropped models.utils and other names": {
        **_moved("torchvision.models.utils", "torch.hub", "load_state_dict_from_url"),
        **_moved("torchvision.transforms", "torchvision.transforms", "functional_tensor=_functional_tensor"),
    },
    "matplotlib has dropped cm.get_cmap": {
        **_moved("matplotlib.cm", f"{_OURS}.python", "get_cmap"),
        **_moved("matplotlib.pyplot.cm", f"{_OURS}.python", "get_cmap"),
    },
    "numba has moved numba.errors": _moved(
        "numba.errors", "numba.core.errors", "NumbaPerformanceWarning NumbaDeprecationWarning NumbaWarning"
    ),
    "Pillow has dropped Image.ANTIALIAS and other names": _moved(
        "PIL.Image", "PIL.Image", "ANTIALIAS=LANCZOS LINEAR=BILINEAR CUBIC=BICUBIC"
    ),
    "transformers has moved its helpers for BERT": _moved(
        "transformers.modeling_utils",
        "transformers.pytorch_utils",
        "apply_chunking_to_forward prune_linear_layer",
    ),
}
#: Modules that are gone. Importing one gives the module that has its names now.
_GONE = {"torch._six": f"{_OURS}.python"}


def _find(table: dict[str, str], source: Source) -> Iterator[Edit]:
    for node, name in source.tree.references():
        if name in table and isinstance(node, ast.Attribute):
            yield source.replace(node, _successor(source, node, name, table[name]))
    for statement in source.tree.nodes(ast.ImportFrom):
        if not statement.level and (lines := _imports_from(statement, table)):
            yield source.replace(statement, "; ".join(lines))
    for plain in source.tree.nodes(ast.Import):
        for alias in plain.names:
            if alias.name in _GONE and any(name.startswith(f"{alias.name}.") for name in table):
                # Its names are replaced where they are used, so it only has to bind what it did.
                yield source.replace(
                    alias, f"{_GONE[alias.name]} as {alias.asname}" if alias.asname else "torch"
                )


def _successor(source: Source, node: ast.Attribute, old: str, new: str) -> str:
    module, _, name = new.partition(":")
    if module == builtins.__name__ and not source.tree.is_bound(name, node):
        return name
    if module == old.rpartition(".")[0] and "\n" not in source.text_of(node.value):
        return f"{source.text_of(node.value)}.{name}"
    return imported(new)


def _imports_from(statement: ast.ImportFrom, table: dict[str, str]) -> list[str]:
    """The statements that take this one's place, or none if it names nothing that was dropped."""
    kept, lines = [], []
    for alias in statement.names:
        old, bound = f"{statement.module}.{alias.name}", alias.asname or alias.name
        if new := table.get(old):
            module, _, name = new.partition(":")
            lines.append(f"from {module} import {name}" + f" as {bound}" * (name != bound))
        else:
            kept.append(ast.unparse(alias))
    return [f"from {statement.module} import {', '.join(kept)}", *lines] if kept and lines else lines


def _repair(reason: str, table: dict[str, str]) -> Repair:
    owners, names = zip(*(old.split(".")[-2:] for old in table), strict=True)
    words = "|".join(sorted(set(names)))
    modules = {*owners, *(["np."] if "numpy" in owners else [])}
    # A call with no arguments, as in `x.float()`, is a tensor's method unless it is `time.clock()`.
    used = re.compile(rf"\.\s*(?:(?:{words})\b(?!\(\))|clock\b)")
    imported = re.compile(rf"\b(?:{'|'.join(set(owners))})\s+import\s*(?:\([^)]*?|[\w, \\]*?)\b(?:{words})\b")

    def trigger(text: str) -> object:
        return any(module in text for module in modules) and (used.search(text) or imported.search(text))

    return Repair(reason, trigger, partial(_find, table))


REPAIRS = [_repair(reason, table) for reason, table in _DROPPED.items()]
