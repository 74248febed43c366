import importlib
import pickle
import re
from pathlib import Path
from unittest import mock

import pytest
from torch import nn

from mmfoundation import ops
from mmfoundation.compat.placeholders import why_not_provided
from mmfoundation.ops._not_provided import NOT_PROVIDED
from mmfoundation.registry import Registry

PATHS = [(m, name) for kind in NOT_PROVIDED.values() for m, names in kind.items() for name in names.split()]
both_names = pytest.mark.parametrize("package", ["mmfoundation.ops", "mmcv.ops"])


def test_every_way_of_asking_us_gives_the_reason():
    package = "mmfoundation.ops"
    loaded = importlib.import_module(package)
    importlib.import_module("mmcv.ops.knn")
    for module, name in PATHS:
        with pytest.raises(ImportError, match=f"^{name} is not provided"):
            exec(f"from {package} import {name}")
        with pytest.raises(ImportError, match=f"^{module} is not provided"):
            exec(f"from {package}.{module} import {name}")
        with pytest.raises(AttributeError, match=f"^{name} is not provided"):
            getattr(loaded, name)
        assert name not in dir(loaded)


def imported(module, name):
    namespace = {}
    exec(f"from {module} import {name}", namespace)
    return namespace[name]


def test_under_mmcv_they_import_and_fail_when_called():
    for module, name in PATHS:
        op = imported(f"mmcv.ops.{module}", name)
        assert op is imported("mmcv.ops", name)  # even with a module of that name loaded
        with pytest.raises(NotImplementedError, match=f"^{name} is not provided: .* ops") as caught:
            op(1, size=2)
        assert why_not_provided(op) == str(caught.value)
        assert pickle.loads(pickle.dumps(op)) is op


def test_a_class_can_be_subclassed_and_registered():
    from mmcv.ops import SparseModule

    blocks = Registry("blocks")

    @blocks.register_module()
    class Block(nn.Linear, SparseModule): ...

    assert "sparse convolution" in why_not_provided(Block)
    with pytest.raises(NotImplementedError, match="SparseModule is not provided"):
        blocks.build(dict(type="Block", in_features=1, out_features=1))


@pytest.mark.parametrize(
    ("module", "name", "cause"),
    [
        ("mmcv.ops.voxelize", "_Voxelization", "voxel ops"),
        ("mmcv.ops.sparse_ops", "get_indice_pairs", "sparse convolution ops"),
        ("mmcv._ext", "knn_forward", "knn_forward is not provided"),
        ("mmcv.runner.hooks.logger.pavi", "PaviLoggerHook", "TensorBoard"),
        ("mmcv.fileio.file_client", "PetrelBackend", "fsspec"),
        ("mmcv.tensorrt.tensorrt_utils", "torch_dtype_from_trt", "TensorRT"),
    ],
)
def test_further_placeholders(module, name, cause):
    thing = imported(module, name)
    assert cause in why_not_provided(thing)
    with pytest.raises(NotImplementedError, match=cause):
        thing.apply(1)
    assert not hasattr(importlib.import_module(module), "__wrapped__")


@pytest.mark.parametrize("thing", [ops.nms, ops.RoIAlign, ops, None, mock.Mock()])
def test_other_things_are_no_placeholders(thing):
    assert why_not_provided(thing) is None


@both_names
def test_other_names_fail_as_usual(package):
    with pytest.raises(ImportError, match="cannot import name 'nope'"):
        exec(f"from {package} import nope")
    with pytest.raises(AttributeError, match=f"'{package}' has no attribute 'nope'"):
        importlib.import_module(package).nope  # noqa: B018


@both_names
def test_user_can_supply_one(package, monkeypatch):
    monkeypatch.setattr(f"{package}.knn", len, raising=False)
    namespace = {}
    exec(f"from {package} import knn", namespace)
    assert namespace["knn"] is len


def test_ops_page_lists_them_and_none_exists():
    page = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    table = page.partition("| kind | mmcv's names |")[2].partition("\n\n")[0]
    listed = set(re.findall(r"`(\w+)`", table))
    assert listed == {name for _, name in PATHS}
    assert listed.isdisjoint(ops.__all__)
