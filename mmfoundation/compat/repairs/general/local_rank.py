"""`torch.distributed.launch` passes `--local-rank`, where scripts expect `--local_rank`."""

import ast
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]


def _find(source: Source) -> Iterator[Edit]:
    options = [
        argument
        for call in source.tree.nodes(ast.Call)
        if getattr(call.func, "attr", None) == "add_argument"
        for argument in call.args
        if isinstance(argument, ast.Constant)
    ]
    if not any(option.value == "--local-rank" for option in options):  # argparse refuses one twice
        for option in options:
            if option.value == "--local_rank":
                yield source.surround(option, "", ", '--local-rank'")


REPAIRS = [
    Repair("torch.distributed.launch now passes --local-rank", lambda text: "--local_rank" in text, _find)
]
