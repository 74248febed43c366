"""The `get_flops.py` that transformer forks pass on to each other."""

import ast
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source, imported

__all__ = ["REPAIRS"]

_COUNTER = "get_model_complexity_info"


def _is_such_a_script(text: str) -> bool:
    """They format the count themselves, after adding attention's share, which mmcv's counter missed."""
    return _COUNTER in text and "flops_to_string" in text


def _counters(source: Source) -> Iterator[Edit]:
    for node, name in source.tree.references():
        if name.startswith("mmcv.") and name.endswith(f".{_COUNTER}"):
            yield source.replace(node, imported("mmfoundation.compat.runtime.flops:count_by_layers"))


def _models_of_the_other_task(source: Source) -> Iterator[Edit]:
    if "build_segmentor" in source.text and "mmseg_custom" not in source.text:
        for statement in source.tree.nodes(ast.Import):
            if ast.unparse(statement) == "import mmdet_custom":
                yield source.replace(statement, "import mmseg_custom")


REPAIRS = [
    Repair("it adds attention's FLOPs, which our counter already has", _is_such_a_script, _counters),
    Repair("it imports the detectors to count a segmentor", _is_such_a_script, _models_of_the_other_task),
]
