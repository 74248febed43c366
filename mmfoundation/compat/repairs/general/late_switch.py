"""Hooks that switch the pipeline or the loss in one epoch, so that a run resumed after it never switches."""

import ast
import re
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["REPAIRS"]

_HELPER = "mmfoundation.compat.runtime.hooks:is_due"
_SETTING = re.compile(r"self\.(num_last_epochs|switch_epoch)")


def _find(source: Source) -> Iterator[Edit]:
    for method in source.tree.nodes(ast.FunctionDef):
        if method.name == "before_train_epoch" and len(method.args.args) == 2:
            hook, runner = (argument.arg for argument in method.args.args)
            for test in ast.walk(method):
                match test:
                    case ast.Compare(left, [ast.Eq()], [right]) if _SETTING.search(ast.unparse(right)):
                        sides = f"{ast.unparse(left)}, {ast.unparse(right)}"
                        yield source.replace(test, f"{imported(_HELPER)}({hook}, {runner}, {sides})")


REPAIRS = [Repair("a run resumed in its last epochs misses the switch to them", _SETTING.search, _find)]
