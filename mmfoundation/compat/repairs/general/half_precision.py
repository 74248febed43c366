"""Configs that ask for float16, which is meant for a GPU. On most CPUs a job then all but hangs."""

import ast
from collections.abc import Iterator
from functools import partial

from mmfoundation.compat.repairs.general.changed_calls import redirect
from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]

_OURS = "mmfoundation.compat.runtime.precision"
_REASON = "it computes in float16 on the CPU"


def _optimizer_hooks(source: Source) -> Iterator[Edit]:
    for call in source.tree.nodes(ast.Call):
        if getattr(call.func, "attr", None) == "register_training_hooks":
            named = [keyword.value for keyword in call.keywords if keyword.arg == "optimizer_config"]
            for hook in call.args[1:2] or named:
                is_done = (
                    isinstance(hook, ast.Call) and source.tree.resolve(hook.func) == f"{_OURS}.optimizer_hook"
                )
                if not (is_done or isinstance(hook, ast.Starred | ast.Constant)):
                    yield source.call_on(hook, f"{_OURS}:optimizer_hook")


REPAIRS = [
    Repair(_REASON, lambda text: "register_training_hooks(" in text, _optimizer_hooks),
    Repair(
        _REASON,
        lambda text: "wrap_fp16_model" in text,
        partial(redirect, "mmcv.runner.wrap_fp16_model", f"{_OURS}:wrap_fp16_model", unless="dtype"),
    ),
]
