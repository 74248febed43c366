import runpy
import sys
from types import ModuleType

import pytest


@pytest.fixture
def package(monkeypatch):
    """A pycocotools whose methods say what they were called with."""

    class COCO:
        def __init__(self):
            self.imgToAnns, self.catToImgs = {1: "annotations"}, {2: "images"}

    for name in ("getAnnIds", "getCatIds", "getImgIds", "loadAnns", "loadCats", "loadImgs"):
        setattr(COCO, name, lambda self, *args, name=name: (name, *args))
    package = ModuleType("pycocotools")
    package.coco = ModuleType("pycocotools.coco")
    package.coco.COCO = COCO
    for module in (package, package.coco):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    return package


def apply_stand_in():
    runpy.run_module("mmfoundation.compat.stand_ins.mmpycocotools")


def test_snake_case_names_and_version(package):
    apply_stand_in()
    coco = package.coco.COCO()
    assert package.__version__ >= "12.0.2"
    assert coco.get_ann_ids(img_ids=[1], iscrowd=False) == ("getAnnIds", [1], (), (), False)
    assert coco.get_cat_ids(cat_names=["cat"], cat_ids=3) == ("getCatIds", ["cat"], (), 3)
    assert coco.get_img_ids(cat_ids=[2]) == ("getImgIds", (), [2])
    loads = coco.load_anns(1), coco.load_cats(2), coco.load_imgs(3)
    assert loads == (("loadAnns", 1), ("loadCats", 2), ("loadImgs", 3))
    assert (coco.img_ann_map, coco.cat_img_map) == ({1: "annotations"}, {2: "images"})


def test_maps_follow_a_new_index_and_can_be_set(package):
    apply_stand_in()
    coco = package.coco.COCO()
    assert coco.img_ann_map
    coco.imgToAnns, coco.cat_img_map = {}, "own"  # Newer mmdet sets the snake-case names itself.
    assert (coco.img_ann_map, coco.cat_img_map, coco.catToImgs) == ({}, "own", {2: "images"})


def test_the_real_one_is_left_alone(package):
    package.coco.COCO.get_ann_ids = len
    before = dict(vars(package)), dict(vars(package.coco.COCO))
    apply_stand_in()
    assert (vars(package), vars(package.coco.COCO)) == before
