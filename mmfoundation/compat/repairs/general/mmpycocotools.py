"""Code written for mmpycocotools, a fork of pycocotools that no longer builds."""

import ast
from collections.abc import Iterator

from mmfoundation.compat.repairs.repair import Repair
from mmfoundation.compat.repairs.source import Edit, Source

__all__ = ["REPAIRS"]

_STAND_IN = "mmfoundation.compat.stand_ins.mmpycocotools"
_ITS_NAMES = {
    "get_ann_ids",
    "get_cat_ids",
    "get_img_ids",
    "load_anns",
    "load_cats",
    "load_imgs",
    "cat_img_map",
}


def _find(source: Source) -> Iterator[Edit]:
    tree = source.tree
    attributes = tree.nodes(ast.Attribute)
    # mmdet 2.12 and later define these methods in a subclass, and warn of the fork.
    used = {node.attr for node in attributes} - {node.name for node in tree.nodes(ast.FunctionDef)}
    demands_it = any(tree.resolve(node) == "pycocotools.__version__" for node in attributes)
    users = [node for node, name in tree.references() if name in ("pycocotools.coco.COCO", "pycocotools")]
    is_subclassed = any(isinstance(tree.parents[node], ast.ClassDef) for node in users)
    if users and (demands_it or (used & _ITS_NAMES and not is_subclassed)):
        line = min(node.lineno for node in users)
        yield source.import_before(line, f"import {_STAND_IN}  # noqa: F401")


REPAIRS = [
    Repair(
        "it was written for mmpycocotools",
        lambda text: "pycocotools" in text and _STAND_IN not in text,
        _find,
    )
]
