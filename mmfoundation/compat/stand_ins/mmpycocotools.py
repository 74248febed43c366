"""Importing this gives the installed pycocotools what mmpycocotools, a fork that no longer builds, added.

That is snake-case names on `COCO`, and the version that old mmdet checks. The real fork is left alone.
"""

from typing import Any

import pycocotools
from pycocotools.coco import COCO

__all__: list[str] = []


class _Alias:
    """Another name for an attribute or method. Unlike a property, it lets an instance set that name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(owner if instance is None else instance, self._name)


def _get_ann_ids(
    self: Any, img_ids: Any = (), cat_ids: Any = (), area_rng: Any = (), iscrowd: Any = None
) -> Any:
    return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)


def _get_cat_ids(self: Any, cat_names: Any = (), sup_names: Any = (), cat_ids: Any = ()) -> Any:
    return self.getCatIds(cat_names, sup_names, cat_ids)


def _get_img_ids(self: Any, img_ids: Any = (), cat_ids: Any = ()) -> Any:
    return self.getImgIds(img_ids, cat_ids)


_ADDITIONS = {
    "get_ann_ids": _get_ann_ids,
    "get_cat_ids": _get_cat_ids,
    "get_img_ids": _get_img_ids,
    "load_anns": _Alias("loadAnns"),
    "load_cats": _Alias("loadCats"),
    "load_imgs": _Alias("loadImgs"),
    "img_ann_map": _Alias("imgToAnns"),
    "cat_img_map": _Alias("catToImgs"),
}

if not hasattr(COCO, "get_ann_ids"):
    for _name, _addition in _ADDITIONS.items():
        setattr(COCO, _name, _addition)
    pycocotools.__version__ = "12.0.2"
