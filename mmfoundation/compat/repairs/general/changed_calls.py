"""Functions and methods that are gone, or no longer take what they did."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from mmfoundation.compat.repairs.repair import Repair, rewrite
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["REPAIRS", "keyword_of", "redirect"]

_OURS = "mmfoundation.compat.runtime"


def keyword_of(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def redirect(old: str, new: str, source: Source, unless: str = "", only_with: str = "") -> Iterator[Edit]:
    """Use `new` for the function `old`, but not in calls with the keyword `unless` or without `only_with`."""
    for node, name in source.tree.references():
        if name == old:
            call = source.tree.parents[node]
            given = (
                [each.arg for each in call.keywords]
                if isinstance(call, ast.Call) and call.func is node
                else []
            )
            if unless not in given and (not only_with or only_with in given):
                yield source.replace(node, imported(new))


def _redirected(reason: str, old: str, new: str, trigger: str, **conditions: Any) -> Repair:
    return Repair(reason, re.compile(trigger).search, partial(redirect, old, f"{_OURS}.{new}", **conditions))


def _never_copying(source: Source) -> Iterator[Edit]:
    for call in source.tree.calls("numpy.array"):
        if getattr(keyword_of(call, "copy"), "value", None) is False:
            yield source.replace(call.func, imported(f"{_OURS}.arrays:array"))


def _generators_to_stack(source: Source) -> Iterator[Edit]:
    for call in source.tree.calls(*(f"numpy.{kind}stack" for kind in ("", "h", "v", "d", "column_"))):
        if call.args and isinstance(generator := call.args[0], ast.GeneratorExp):
            # The node's text includes its brackets, which may be those of the call.
            yield source.surround(generator, "(list", ")")


def _yaml_without_loader(source: Source) -> Iterator[Edit]:
    for call in source.tree.calls("yaml.load"):
        if len(call.args) == 1 and not call.keywords:
            yield source.replace(call.func, imported("yaml:full_load"))


REPAIRS = [
    Repair(
        "np.array(copy=False) now refuses to copy", re.compile(r"copy\s*=\s*False").search, _never_copying
    ),
    Repair(
        "np.stack no longer takes a generator",
        re.compile(r"stack\(\s*\(?[^\[\s(][^\n]*\sfor\s").search,
        _generators_to_stack,
    ),
    rewrite("numpy has dropped tostring", "$array.tostring()", "$array.tobytes()"),
    rewrite(
        "matplotlib has dropped tostring_rgb",
        "$canvas.tostring_rgb()",
        "{{numpy:asarray}}($canvas.buffer_rgba())[..., :3].tobytes()",
    ),
    rewrite(
        "matplotlib has dropped gca(projection=...)",
        "$figure.gca(projection=$kind)",
        "$figure.add_subplot(projection=$kind)",
    ),
    rewrite(
        "matplotlib has moved set_window_title",
        "$figure.canvas.set_window_title($title)",
        "$figure.canvas.manager.set_window_title($title)",
    ),
    _redirected(
        "random.seed no longer takes numpy's integers",
        "random.seed",
        "python:seed",
        r"(?<!\.)\brandom\.seed\b|from random import",
    ),
    _redirected(
        "random.sample no longer takes a set",
        "random.sample",
        "python:sample",
        r"(?<!\.)\brandom\.sample\b|from random import",
    ),
    Repair("yaml.load now needs a Loader", re.compile(r"yaml\.load\(").search, _yaml_without_loader),
    _redirected(
        "yapf no longer takes `verify`",
        "yapf.yapflib.yapf_api.FormatCode",
        "python:format_code",
        "FormatCode",
        only_with="verify",
    ),
    _redirected(
        "torch.onnx.export now defaults to another exporter",
        "torch.onnx.export",
        "onnx:export",
        r"onnx\.export\b|onnx import",
        unless="dynamo",
    ),
]
